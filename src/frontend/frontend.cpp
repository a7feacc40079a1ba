#include "frontend/frontend.h"

#include <utility>

#include "frontend/handler.h"

namespace tandem::frontend {
namespace {

constexpr size_t kLargeBodyBytes = 256 << 10;
constexpr size_t kMostWaitingBodies = 4096;
constexpr int kRetrySeconds = 5;

// For a client to take the error that ends its response.
constexpr http::Clock::duration kLastWordsTime = std::chrono::seconds(1);

}  // namespace

Frontend::Frontend(http::EventLoop& loop, FrontendOptions options,
                   std::function<std::string()> metrics)
    : loop_(loop),
      options_(std::move(options)),
      metrics_(std::move(metrics)),
      drain_deadline_(loop, [this] { cut_off(); }),
      last_words_deadline_(loop, [this] { end_drain(); }),
      small_bodies_(2, kMostWaitingBodies),
      large_bodies_(1, kMostWaitingBodies),
      bulky_replies_(2, SIZE_MAX) {}

std::shared_ptr<http::Responder> Frontend::accept(http::Exchange& exchange) {
  auto handler = std::make_shared<Handler>(*this, exchange);
  handlers_.insert(handler.get());
  return handler;
}

void Frontend::drain(http::Clock::duration patience, std::function<void()> done) {
  draining_ = true;
  on_drained_ = std::move(done);
  drain_deadline_.set(patience);
  if (handlers_.empty()) end_drain();
}

void Frontend::check_available() const {
  if (draining_) {
    throw http::Refusal(503, "shutting_down", "The server is shutting down. Try again later.",
                        kRetrySeconds);
  }
  if (!backend_) {
    throw http::Refusal(503, "model_loading", "The model is still loading. Try again shortly.",
                        kRetrySeconds);
  }
  if (backend_->stuck()) {
    throw http::Refusal(503, "engine_stuck",
                        "The model has stopped making progress. Check the machine's memory and "
                        "load, or restart the server.",
                        kRetrySeconds);
  }
}

WorkQueue& Frontend::queue_for(size_t body_bytes) {
  return body_bytes < kLargeBodyBytes ? small_bodies_ : large_bodies_;
}

void Frontend::retire(Handler& handler, int status) {
  ++responses_[status];
  handlers_.erase(&handler);
  if (handlers_.empty()) end_drain();
}

void Frontend::cut_off() {
  const http::Refusal refusal(503, "shutting_down",
                              "The server shut down before the answer was complete. Send the "
                              "request again, or raise --shutdown-timeout.",
                              kRetrySeconds);
  for (Handler* handler : handlers_) handler->on_refusal(refusal);
  last_words_deadline_.set(kLastWordsTime);
}

void Frontend::end_drain() {
  if (on_drained_) loop_.post(std::exchange(on_drained_, nullptr));
}

}  // namespace tandem::frontend
