#include "speech/speech_worker.h"

#include <algorithm>

namespace tandem::speech {
namespace {

BusyError too_many_recordings(size_t requests, int64_t /*weight*/) {
  constexpr int kRetrySeconds = 5;
  return {fmt::format("{} recordings are waiting for this model. Try again shortly.", requests),
          kRetrySeconds};
}

}  // namespace

SpeechWorker::SpeechWorker(std::unique_ptr<SpeechModel> model, int most_waiting)
    : model_(std::move(model)),
      queue_(most_waiting, too_many_recordings),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

std::shared_ptr<void> SpeechWorker::submit(std::shared_ptr<Transcription> transcription,
                                           Listener listener, Share share) {
  return queue_.submit({std::move(transcription), std::move(listener)}, 0, share);
}

SpeechStats SpeechWorker::stats() const {
  const RequestCounts requests = queue_.counts();
  const uint64_t cancelled = queue_.cancellations();
  const std::lock_guard lock(stats_mutex_);
  SpeechStats stats = stats_;
  stats.requests = requests;
  stats.cancelled = cancelled;
  return stats;
}

void SpeechWorker::serve(const std::stop_token& stop) {
  while (true) {
    Slots slots;
    if (!queue_.wait(stop, [&](Queue::Entries& entries) { slots = fill_slots(entries); })) return;
    step(slots);
  }
}

// A request that has ended a window goes to the back, and free slots go to those at the front.
SpeechWorker::Slots SpeechWorker::fill_slots(Queue::Entries& entries) {
  Slots slots;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    const auto holder = std::ranges::find(entries, holders_[slot].lock());
    if (holder == entries.end()) continue;
    if ((*holder)->request.transcription->has_window()) {
      slots[slot] = *holder;
    } else {
      entries.splice(entries.end(), entries, holder);
    }
  }
  for (const Queue::EntryPtr& entry : entries) {
    auto* const free = std::ranges::find(slots, nullptr);
    if (free == slots.end()) break;
    if (std::ranges::count(slots, entry) > 0) continue;
    *free = entry;
    entry->started = true;
  }
  std::ranges::copy(slots, holders_.begin());
  return slots;
}

void SpeechWorker::step(Slots& slots) {
  std::vector<SpeechModel::Tokens> tokens;
  for (int slot = 0; slot < std::ssize(slots); ++slot) {
    advance(slots[slot], [&](Transcription& one) {
      if (!one.has_window() && !one.is_done()) one.start_window(*model_, slot);
      if (one.has_window()) tokens.push_back(one.next_tokens());
    });
  }
  if (tokens.empty()) return;
  std::vector<SpeechModel::Decoded> decoded;
  for (size_t i = 0; i < tokens.size(); ++i) {
    advance(slots[tokens[i].slot], [&](Transcription& one) {
      if (decoded.empty()) decoded = model_->decode(tokens);
      one.take(decoded[i]);
    });
  }
  const std::lock_guard lock(stats_mutex_);
  stats_.shared_steps += tokens.size() > 1 ? 1 : 0;
  stats_.steps = model_->steps();
}

// A failure ends only the request whose work it was.
void SpeechWorker::advance(Queue::EntryPtr& entry,
                           const std::function<void(Transcription&)>& work) {
  if (!entry) return;
  Transcription& transcription = *entry->request.transcription;
  std::exception_ptr error;
  try {
    work(transcription);
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  if (!error && transcription.has_window()) return;
  {
    const std::lock_guard lock(stats_mutex_);
    ++stats_.windows;
    if (transcription.is_done()) stats_.seconds += transcription.transcript().seconds;
  }
  const bool is_last = error || transcription.is_done();
  if (is_last ? queue_.finish(entry) : !entry->stop.stop_requested())
    entry->request.listener(transcription, error);
}

}  // namespace tandem::speech
