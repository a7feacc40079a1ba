#pragma once

#include <array>
#include <thread>

#include "base/request_queue.h"
#include "speech/transcription.h"

namespace tandem::speech {

struct SpeechStats {
  RequestCounts requests;
  uint64_t cancelled = 0;
  uint64_t windows = 0;
  double seconds = 0;         // Of the recordings that were finished.
  uint64_t shared_steps = 0;  // These had tokens of several requests.
  StepCounts steps;
};

// Transcribes several recordings at once. They take turns at the model's slots, a window each, so a
// short one does not wait for a long one. Any thread may call it.
class SpeechWorker {
 public:
  // The worker's thread calls this after each window, and at the end or with an error. It must not
  // throw.
  using Listener =
      std::function<void(const Transcription& transcription, std::exception_ptr error)>;

  SpeechWorker(std::unique_ptr<SpeechModel> model, int most_waiting);

  [[nodiscard]] const SpeechConfig& config() const { return model_->config(); }

  // Both throw a BusyError if the queue is full.
  void check_capacity(Share share) const { queue_.check_capacity(share); }
  // Releasing the result cancels the request, and must happen before the worker is destroyed.
  [[nodiscard]] std::shared_ptr<void> submit(std::shared_ptr<Transcription> transcription,
                                             Listener listener, Share share = {});

  [[nodiscard]] SpeechStats stats() const;

 private:
  struct Request {
    std::shared_ptr<Transcription> transcription;
    Listener listener;
  };
  using Queue = RequestQueue<Request>;
  using Slots = std::array<Queue::EntryPtr, SpeechModel::kSlots>;

  void serve(const std::stop_token& stop);
  Slots fill_slots(Queue::Entries& entries);
  void step(Slots& slots);
  void advance(Queue::EntryPtr& entry, const std::function<void(Transcription&)>& work);

  std::unique_ptr<SpeechModel> model_;
  Queue queue_;
  std::array<std::weak_ptr<Queue::Entry>, SpeechModel::kSlots> holders_;
  mutable std::mutex stats_mutex_;
  SpeechStats stats_;
  std::jthread thread_;
};

}  // namespace tandem::speech
