#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tandem::frontend {

// Threads that run jobs in the order given. Destroying it drops those that have not begun.
class WorkQueue {
 public:
  WorkQueue(int threads, size_t most_waiting);

  // False if too many are waiting. `job` must not throw.
  [[nodiscard]] bool submit(std::function<void()> job);

 private:
  std::function<void()> await_job(const std::stop_token& stop);

  size_t most_waiting_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<std::function<void()>> jobs_;
  std::vector<std::jthread> threads_;
};

}  // namespace tandem::frontend
