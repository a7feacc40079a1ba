#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "vision/prompt_image.h"
#include "vision/tower_model.h"

namespace tandem::vision {

// The values of an image's tokens, from `first_token` on. The rest may be read once it is done.
struct Encoding {
  Digest key{};
  int first_token = 0;
  std::atomic<bool> done = false;
  std::vector<float> values;
  std::string error;  // This is empty unless it failed.
  bool image_at_fault = false;
};

struct EncoderStats {
  uint64_t images = 0;  // Those that were decoded and encoded.
  uint64_t tiles = 0;
  uint64_t tower_bytes = 0;  // This is 0 until the first image.
};

// Encodes images on a thread of its own, which lets the language model's steps in between. It loads
// the tower for the first image, and keeps the latest results. Any thread may call it.
class ImageEncoder {
 public:
  static constexpr uint64_t kKeptBytes = uint64_t{128} << 20;

  // `on_done` is called whenever an encoding is done.
  ImageEncoder(std::shared_ptr<const TowerCheckpoint> tower, ModelOptions options, Device device,
               bool eager, std::function<void()> on_done);

  // Returns an encoding that starts no later than `first_token`. `key` identifies the result, and
  // whoever may share it. Work stops once nobody holds it.
  std::shared_ptr<const Encoding> request(const Digest& key, const PromptImage& image,
                                          const ImageLayout& layout, int first_token);

  [[nodiscard]] EncoderStats stats() const;

 private:
  struct Entry {
    std::shared_ptr<Encoding> encoding;
    std::shared_ptr<const ImageFile> file;  // This is null once the encoding is done.
    ImageLayout layout;
  };
  using Entries = std::list<Entry>;

  void run(const std::stop_token& stop);
  void encode(const Entry& entry);
  void check_wanted();
  void finish(bool is_kept);

  const std::shared_ptr<const TowerCheckpoint> tower_;
  const ModelOptions options_;
  const Device device_;
  const bool eager_;
  const std::function<void()> on_done_;
  std::optional<TowerModel> model_;  // Only the thread touches these two.
  std::stop_token stop_;

  mutable std::mutex mutex_;
  std::condition_variable_any arrived_;
  Entries waiting_;  // The first is being encoded.
  Entries kept_;     // The least recently used comes first.
  EncoderStats stats_;
  std::jthread thread_;
};

}  // namespace tandem::vision
