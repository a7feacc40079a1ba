#include "retrieval/encoder_worker.h"

#include <algorithm>

#include "engine/generator.h"

namespace tandem::retrieval {

EncoderWorker::EncoderWorker(std::unique_ptr<Encoder> encoder, int most_waiting)
    : encoder_(std::move(encoder)),
      most_orders_(most_waiting + 1),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

std::shared_ptr<void> EncoderWorker::submit(std::vector<Passage> passages, Done done) {
  const auto order = std::make_shared<Order>();
  for (const Passage& passage : passages) {
    encoder_->check(passage);
    order->tokens += std::ssize(passage.tokens);
  }
  order->passages = std::move(passages);
  order->done = std::move(done);
  {
    const std::lock_guard lock(mutex_);
    if (std::ssize(orders_) >= most_orders_ || held_tokens_ + order->tokens > kMostWaitingTokens) {
      throw BusyError(fmt::format("{} requests with {} tokens are waiting for this model. Try "
                                  "again shortly.",
                                  orders_.size(), held_tokens_),
                      1);
    }
    orders_.push_back(order);
    held_tokens_ += order->tokens;
  }
  arrived_.notify_one();
  return {order.get(), [this, weak = std::weak_ptr(order)](void* /*order*/) {
            const std::lock_guard lock(mutex_);
            if (retire(weak.lock())) ++stats_.cancelled;
          }};
}

EncoderStats EncoderWorker::stats() const {
  const std::lock_guard lock(mutex_);
  EncoderStats stats = stats_;
  for (const OrderPtr& order : orders_) ++(order->taken > 0 ? stats.running : stats.waiting);
  return stats;
}

// False if it has ended already.
bool EncoderWorker::retire(const OrderPtr& order) {
  if (orders_.remove(order) == 0) return false;
  held_tokens_ -= order->tokens;
  return true;
}

void EncoderWorker::serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const Step step = await_step(stop);
    if (!step.passages.empty()) run(step);
  }
}

// The first passage that does not fit ends the step, and so starts the next one.
EncoderWorker::Step EncoderWorker::await_step(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, stop, [&] { return !orders_.empty(); });
  Step step;
  int64_t rows = 0;
  for (size_t passed = 0; passed < orders_.size();) {
    const OrderPtr order = orders_.front();
    if (order->taken == order->passages.size()) {
      ++passed;
    } else {
      const Passage& passage = order->passages[order->taken];
      rows += std::ssize(passage.tokens);
      if (rows > Encoder::kUsualRows && !step.passages.empty()) break;
      step.passages.push_back(&passage);
      step.orders.push_back(order);
      ++order->taken;
      passed = 0;
    }
    orders_.splice(orders_.end(), orders_, orders_.begin());
  }
  return step;
}

void EncoderWorker::run(const Step& step) {
  std::exception_ptr error;
  try {
    std::vector<Embedding> embeddings = encoder_->encode(step.passages);
    for (size_t i = 0; i < embeddings.size(); ++i)
      step.orders[i]->embeddings.push_back(std::move(embeddings[i]));
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  std::vector<OrderPtr> ended;
  {
    const std::lock_guard lock(mutex_);
    stats_.steps = encoder_->model().steps();
    stats_.passages += step.passages.size();
    for (const Passage* passage : step.passages) stats_.tokens += passage->tokens.size();
    if (std::ranges::count(step.orders, step.orders.front()) < std::ssize(step.orders))
      ++stats_.shared_steps;
    for (const OrderPtr& order : step.orders) {
      if ((error || order->taken == order->passages.size()) && retire(order))
        ended.push_back(order);
    }
  }
  for (const OrderPtr& order : ended) order->done(std::move(order->embeddings), error);
}

}  // namespace tandem::retrieval
