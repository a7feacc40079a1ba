#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "base/request_queue.h"
#include "retrieval/encoder.h"

namespace tandem::retrieval {

struct EncoderStats {
  RequestCounts requests;  // A request is running once it has had a step.
  uint64_t cancelled = 0;  // This counts requests.
  uint64_t passages = 0;
  uint64_t tokens = 0;
  uint64_t shared_steps = 0;  // These steps had passages of several requests.
  StepCounts steps;
};

// Fills an encoder's steps from all its requests, a passage from each in turn, so a query does not
// wait for a whole corpus. Any thread may call it.
class EncoderWorker {
 public:
  // The worker's thread calls this with one embedding for each passage, or else with an error. It
  // is not called after a cancellation, and must not throw.
  using Done = std::function<void(std::vector<Embedding> embeddings, std::exception_ptr error)>;

  static constexpr int64_t kMostWaitingTokens = 16'000'000;

  EncoderWorker(std::unique_ptr<Encoder> encoder, int most_waiting);

  [[nodiscard]] const Encoder& encoder() const { return *encoder_; }

  // Takes one passage or more. Throws a BusyError if the queue is full. Releasing the result
  // cancels the request, and must happen before the worker is destroyed.
  [[nodiscard]] std::shared_ptr<void> submit(std::vector<Passage> passages, Done done,
                                             Share share = {});

  [[nodiscard]] EncoderStats stats() const;

 private:
  struct EncodeRequest {
    std::vector<Passage> passages;
    Done done;
    size_t taken = 0;  // Steps have taken this many of the passages.
    std::vector<Embedding> embeddings;
  };
  using Queue = RequestQueue<EncodeRequest>;  // A request's weight is its number of tokens.

  // Each passage has its request at the same index.
  struct Step {
    std::vector<const Passage*> passages;
    std::vector<Queue::EntryPtr> entries;
  };

  void serve(const std::stop_token& stop);
  static Step fill_step(Queue::Entries& entries);
  void run(const Step& step);

  std::unique_ptr<Encoder> encoder_;
  Queue queue_;
  mutable std::mutex stats_mutex_;
  EncoderStats stats_;
  std::jthread thread_;
};

}  // namespace tandem::retrieval
