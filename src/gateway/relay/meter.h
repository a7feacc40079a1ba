#pragma once

#include <memory>
#include <optional>

#include "serving/answer_metrics.h"
#include "serving/request_context.h"

namespace tandem::gateway {

// What the gateway has seen of one model's answers.
struct ModelMetrics {
  serving::AnswerMetrics answers;
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t output_tokens = 0;
  double tokens_per_second = 20;  // The answers that were not streamed have had this pace of late.
};

// Measures one request as its reply passes through: for its report at once, and for its model's
// metrics when it ends. `metrics` must outlive this.
class Meter {
 public:
  Meter(const serving::RequestContext& client, ModelMetrics& metrics, bool generates,
        size_t body_bytes);
  ~Meter();
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  // A worker has the request from now on.
  void begin_attempt(bool streams);
  void read_event(std::string_view event);
  // Says how many tokens a stream has given its client so far.
  void note_tokens(int64_t tokens);
  // A reply that is streamed has no body.
  void finish(int status, std::string_view body);
  void fail() { reason_ = FinishReason::error; }

 private:
  serving::Outcome& outcome();

  std::shared_ptr<serving::Report> report_;
  ModelMetrics& metrics_;
  bool generates_;
  size_t body_bytes_;
  http::Clock::time_point last_token_;
  http::Clock::time_point start_;
  std::optional<http::Clock::time_point> sent_;
  bool streams_ = false;
  int64_t tokens_ = 0;
  FinishReason reason_ = FinishReason::cancelled;
};

}  // namespace tandem::gateway
