#include "serving/work_queue.h"

#include <algorithm>

namespace tandem::serving {
namespace {

// A gateway's header can name any number of owners.
constexpr size_t kMostRemembered = 1024;

}  // namespace

WorkQueue::WorkQueue(int threads, size_t most_waiting) : most_waiting_(most_waiting) {
  threads_.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) {
      while (const std::function<void()> job = await_job(stop)) job();
    });
  }
}

bool WorkQueue::submit(std::function<void()> job, const std::string& owner) {
  {
    const std::lock_guard lock(mutex_);
    if (queues_.size() > kMostRemembered)
      std::erase_if(queues_, [](const auto& each) { return each.second.jobs.empty(); });
    OwnerQueue& queue = queues_[owner];
    if (queue.jobs.size() >= most_waiting_) return false;
    queue.jobs.push_back(std::move(job));
    ++waiting_;
  }
  arrived_.notify_one();
  return true;
}

std::function<void()> WorkQueue::await_job(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, stop, [this] { return waiting_ > 0; });
  if (stop.stop_requested()) return nullptr;
  OwnerQueue& queue = std::ranges::min_element(queues_, {}, [](const auto& each) {
                        return each.second.jobs.empty() ? UINT64_MAX : each.second.last_turn;
                      })->second;
  queue.last_turn = ++turns_;
  --waiting_;
  std::function<void()> job = std::move(queue.jobs.front());
  queue.jobs.pop_front();
  return job;
}

}  // namespace tandem::serving
