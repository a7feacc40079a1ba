#include "runtime/streaming/expert_reader.h"

namespace tandem {

ExpertReader::ExpertReader() {
  constexpr int kThreads = 4;  // Each read is large, and the kernel cuts it into several at once.
  for (int i = 0; i < kThreads; ++i)
    threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
}

std::future<RowSource> ExpertReader::read(std::shared_ptr<const StreamedStack> stack, int expert) {
  const std::lock_guard lock(mutex_);
  wakeup_.notify_one();
  return waiting_.emplace_back([stack = std::move(stack), expert] { return stack->source(expert); })
      .get_future();
}

void ExpertReader::serve(const std::stop_token& stop) {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (!wakeup_.wait(lock, stop, [&] { return !waiting_.empty(); })) return;
    std::packaged_task<RowSource()> task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    task();
    last_read_ = std::chrono::steady_clock::now();
  }
}

}  // namespace tandem
