#pragma once

#include <filesystem>
#include <mutex>
#include <string_view>

namespace tandem::worker {

// The file of --record, which only its owner may read. Threads and workers may share it. If it
// is moved away or deleted, a new one takes its place.
class RecordFile {
 public:
  explicit RecordFile(std::filesystem::path path);
  ~RecordFile();
  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;

  // A failure is logged, leaves no part of the line behind, and does not fail the request.
  void append(std::string_view line);

 private:
  [[nodiscard]] bool follow_rotation();

  std::filesystem::path path_;
  int descriptor_;
  std::mutex mutex_;
  bool failing_ = false;
};

}  // namespace tandem::worker
