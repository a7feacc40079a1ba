#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace tandem::serving {

// Threads that run each owner's jobs in the order given. Owners take turns, so that one with much
// costly work cannot keep another waiting. Destroying it drops the jobs that have not begun.
class WorkQueue {
 public:
  WorkQueue(int threads, size_t most_waiting);

  // Returns false if too many of the owner's jobs are waiting. `job` must not throw.
  [[nodiscard]] bool submit(std::function<void()> job, const std::string& owner = "");

 private:
  struct OwnerQueue {
    std::deque<std::function<void()>> jobs;
    uint64_t last_turn = 0;
  };

  std::function<void()> await_job(const std::stop_token& stop);

  size_t most_waiting_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::map<std::string, OwnerQueue> queues_;
  size_t waiting_ = 0;
  uint64_t turns_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace tandem::serving
