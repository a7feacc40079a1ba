#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "retrieval/encoder.h"

namespace tandem::retrieval {

struct EncoderStats {
  int running = 0;  // Orders that have had a step...
  int waiting = 0;  // ...and those that have not.
  uint64_t passages = 0;
  uint64_t tokens = 0;
  uint64_t cancelled = 0;     // Orders.
  uint64_t shared_steps = 0;  // Those that had passages of several orders.
  StepCounts steps;
};

// Fills an encoder's steps from all its orders, a passage from each in turn, so a query does not
// wait for a whole corpus. Any thread may call it.
class EncoderWorker {
 public:
  // Called on the worker's thread, with one encoding for each passage or else an error, and not
  // after a cancellation. It must not throw.
  using Done = std::function<void(std::vector<Embedding> embeddings, std::exception_ptr error)>;

  static constexpr int64_t kMostWaitingTokens = 16'000'000;

  EncoderWorker(std::unique_ptr<Encoder> encoder, int most_waiting);

  [[nodiscard]] const Encoder& encoder() const { return *encoder_; }

  // Takes one passage or more. Throws a BusyError if the queue is full. Letting go of the result
  // cancels the order, and must come before the worker's end.
  [[nodiscard]] std::shared_ptr<void> submit(std::vector<Passage> passages, Done done);

  [[nodiscard]] EncoderStats stats() const;

 private:
  struct Order {
    std::vector<Passage> passages;
    Done done;
    int64_t tokens = 0;
    size_t taken = 0;
    std::vector<Embedding> embeddings;
  };
  using OrderPtr = std::shared_ptr<Order>;

  // Each passage with its order.
  struct Step {
    std::vector<const Passage*> passages;
    std::vector<OrderPtr> orders;
  };

  void serve(const std::stop_token& stop);
  Step await_step(const std::stop_token& stop);
  void run(const Step& step);
  bool retire(const OrderPtr& order);

  std::unique_ptr<Encoder> encoder_;
  int most_orders_;
  mutable std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::list<OrderPtr> orders_;  // The next to be served is the first.
  int64_t held_tokens_ = 0;
  EncoderStats stats_;
  std::jthread thread_;
};

}  // namespace tandem::retrieval
