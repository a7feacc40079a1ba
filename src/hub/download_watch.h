#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

namespace tandem::hub {

struct DownloadProgress {
  std::string file;
  std::string hash;
  uint64_t completed = 0;
  uint64_t total = 0;
};

// While one exists, this thread's downloads tell it how far they are, ten times a second. What it
// throws ends the download, which a later one resumes.
class DownloadWatch {
 public:
  explicit DownloadWatch(std::function<void(const DownloadProgress&)> listen)
      : listen_(std::move(listen)) {
    current() = this;
  }
  ~DownloadWatch() { current() = nullptr; }
  DownloadWatch(const DownloadWatch&) = delete;
  DownloadWatch& operator=(const DownloadWatch&) = delete;

  static void report(const DownloadProgress& progress) {
    if (current() != nullptr) current()->listen_(progress);
  }

 private:
  static DownloadWatch*& current() {
    static thread_local DownloadWatch* watch = nullptr;
    return watch;
  }

  std::function<void(const DownloadProgress&)> listen_;
};

}  // namespace tandem::hub
