#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>
#include "http/message.h"

namespace tandem::serving {

// The notices say what the server ignored in one request. The client gets a header line for each.
// Any thread may call it.
class Notices {
 public:
  static constexpr std::string_view kHeader = "X-Tandem-Ignored";
  // This bounds all notices together, since proxies refuse a response whose headers pass 4 KiB.
  static constexpr size_t kMostBytes = 2048;

  // This also takes another server's lines, including its count of those that did not fit.
  void add(std::string_view notice);
  // Returns each notice once, in printable ASCII. The last line counts those that did not fit.
  [[nodiscard]] std::vector<std::string> lines() const;

  void add_to(http::Headers& headers) const;

  // While a scope lives, report_ignored() on this thread adds to `notices`.
  class Scope {
   public:
    explicit Scope(Notices& notices);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Notices* outer_;
  };

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
  size_t bytes_ = 0;
  size_t left_out_ = 0;
};
using NoticesPtr = std::shared_ptr<Notices>;

// Reports something as ignored, to the log and to the client whose request this thread is reading.
// The notice must hold no prompt text.
void report_ignored(const std::string& notice);

}  // namespace tandem::serving
