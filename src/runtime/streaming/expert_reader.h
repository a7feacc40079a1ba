#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "runtime/graph/weights.h"

namespace tandem {

// The threads that read experts from a model's files, while the pool's threads compute. They spend
// nearly all their time waiting for the disk.
class ExpertReader {
 public:
  // This many experts are read ahead, and so lie in buffers.
  static constexpr int kExpertsAhead = 4;

  ExpertReader();

  // Reads are started in the order in which they are asked for. The future passes on an Error.
  std::future<RowSource> read(std::shared_ptr<const StreamedStack> stack, int expert);
  [[nodiscard]] std::chrono::steady_clock::time_point last_read() const { return last_read_; }

 private:
  void serve(const std::stop_token& stop);

  std::atomic<std::chrono::steady_clock::time_point> last_read_;
  std::mutex mutex_;
  std::condition_variable_any wakeup_;
  std::deque<std::packaged_task<RowSource()>> waiting_;
  std::vector<std::jthread> threads_;
};

}  // namespace tandem
