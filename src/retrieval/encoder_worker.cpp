#include "retrieval/encoder_worker.h"

#include <algorithm>

namespace tandem::retrieval {
namespace {

BusyError encoder_is_busy(size_t requests, int64_t tokens) {
  return {fmt::format("{} requests with {} tokens are waiting for this model. Try again shortly.",
                      requests, tokens),
          1};
}

}  // namespace

EncoderWorker::EncoderWorker(std::unique_ptr<Encoder> encoder, int most_waiting)
    : encoder_(std::move(encoder)),
      queue_(most_waiting, encoder_is_busy, kMostWaitingTokens),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

std::shared_ptr<void> EncoderWorker::submit(std::vector<Passage> passages, Done done, Share share) {
  int64_t tokens = 0;
  for (const Passage& passage : passages) {
    encoder_->check(passage);
    tokens += std::ssize(passage.tokens);
  }
  return queue_.submit({std::move(passages), std::move(done), 0, {}}, tokens, share);
}

EncoderStats EncoderWorker::stats() const {
  const RequestCounts requests = queue_.counts();
  const uint64_t cancelled = queue_.cancellations();
  const std::lock_guard lock(stats_mutex_);
  EncoderStats stats = stats_;
  stats.requests = requests;
  stats.cancelled = cancelled;
  return stats;
}

void EncoderWorker::serve(const std::stop_token& stop) {
  while (true) {
    Step step;
    if (!queue_.wait(stop, [&](Queue::Entries& entries) { step = fill_step(entries); })) return;
    run(step);
  }
}

// A request goes to the back after each passage that it gives. The first passage that does not fit
// ends the step, and so starts the next one.
EncoderWorker::Step EncoderWorker::fill_step(Queue::Entries& entries) {
  Step step;
  int64_t rows = 0;
  for (size_t passed = 0; passed < entries.size();) {
    const Queue::EntryPtr& entry = entries.front();
    EncodeRequest& request = entry->request;
    if (request.taken == request.passages.size()) {
      ++passed;
    } else {
      const Passage& passage = request.passages[request.taken];
      rows += std::ssize(passage.tokens);
      if (rows > Encoder::kUsualRows && !step.passages.empty()) break;
      step.passages.push_back(&passage);
      step.entries.push_back(entry);
      entry->started = true;
      ++request.taken;
      passed = 0;
    }
    entries.splice(entries.end(), entries, entries.begin());
  }
  return step;
}

void EncoderWorker::run(const Step& step) {
  std::exception_ptr error;
  try {
    std::vector<Embedding> embeddings = encoder_->encode(step.passages);
    for (size_t i = 0; i < embeddings.size(); ++i)
      step.entries[i]->request.embeddings.push_back(std::move(embeddings[i]));
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  {
    const std::lock_guard lock(stats_mutex_);
    stats_.steps = encoder_->model().steps();
    stats_.passages += step.passages.size();
    for (const Passage* passage : step.passages) stats_.tokens += passage->tokens.size();
    if (std::ranges::count(step.entries, step.entries.front()) < std::ssize(step.entries))
      ++stats_.shared_steps;
  }
  for (const Queue::EntryPtr& entry : step.entries) {
    EncodeRequest& request = entry->request;
    if ((error || request.taken == request.passages.size()) && queue_.finish(entry))
      request.done(std::move(request.embeddings), error);
  }
}

}  // namespace tandem::retrieval
