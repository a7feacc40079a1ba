#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "media/image_layout.h"
#include "vision/prompt_image.h"

namespace tandem::api {

// Decodes each new image once, so that a damaged one is refused before a stream begins. Any thread
// may call it.
class ImageChecker {
 public:
  // A fault is a RequestError about `name`. Only the same `salt` finds an image checked already.
  void check(const vision::ImageFile& file, std::string_view salt, std::string_view name);
  [[nodiscard]] uint64_t decoded() const { return decoded_; }

 private:
  std::mutex mutex_;
  std::set<Digest> sound_;
  std::deque<Digest> order_;  // The oldest comes first.
  std::atomic<uint64_t> decoded_ = 0;
};

// Says how a served language model takes images.
struct ImageSettings {
  std::optional<ImageRules> rules;  // Without these it takes none.
  std::string lack;                 // This may then say why.
  int most_images = 100;            // This bounds one request.
  std::vector<std::string> hosts;   // See read_image_url().
  std::shared_ptr<ImageChecker> checker = std::make_shared<ImageChecker>();
};

}  // namespace tandem::api
