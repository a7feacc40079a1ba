#include "gateway/relay/meter.h"

#include <cmath>
#include <utility>

#include "gateway/relay/usage_reader.h"

namespace tandem::gateway {
namespace {

constexpr size_t kUsualTokenBytes = 4;

// A larger body is more likely to hold an image.
int64_t estimate_tokens(size_t bytes) {
  return static_cast<int64_t>(std::min<size_t>(bytes / kUsualTokenBytes, 32768));
}

double seconds_since(http::Clock::time_point time) {
  return std::chrono::duration<double>(http::Clock::now() - time).count();
}

}  // namespace

Meter::Meter(const serving::RequestContext& client, ModelMetrics& metrics, bool generates,
             size_t body_bytes)
    : report_(client.report),
      metrics_(metrics),
      generates_(generates),
      body_bytes_(body_bytes),
      last_token_(client.start),
      start_(client.start) {}

Meter::~Meter() {
  if (generates_ && sent_ && reason_ == FinishReason::cancelled && outcome().is_estimate &&
      !streams_)
    outcome().output_tokens = std::llround(seconds_since(*sent_) * metrics_.tokens_per_second);
  const serving::Outcome seen = report_->outcome.value_or(serving::Outcome());
  metrics_.prompt_tokens += seen.prompt_tokens;
  metrics_.cached_tokens += seen.cached_tokens;
  metrics_.output_tokens += seen.output_tokens;
  metrics_.answers.finish(reason_, seconds_since(start_), seen.prompt_tokens, seen.output_tokens);
}

// Counts come last, so without an estimate a client could avoid them by hanging up.
serving::Outcome& Meter::outcome() {
  if (!report_->outcome) {
    report_->outcome.emplace().is_estimate = true;
    report_->outcome->prompt_tokens = estimate_tokens(body_bytes_);
  }
  return *report_->outcome;
}

void Meter::begin_attempt(bool streams) {
  sent_ = http::Clock::now();
  streams_ = streams;
}

void Meter::read_event(std::string_view event) {
  if (generates_) read_outcome(event, outcome());
}

void Meter::note_tokens(int64_t tokens) {
  if (!generates_ || tokens <= tokens_) return;
  if (outcome().is_estimate) outcome().output_tokens = tokens;
  const double gap = seconds_since(std::exchange(last_token_, http::Clock::now()));
  const int64_t before = std::exchange(tokens_, tokens);
  if (before == 0) metrics_.answers.first_token.Observe(gap);
  // Tokens that come together split their latency.
  for (int64_t token = std::max<int64_t>(before, 1); token < tokens; ++token)
    metrics_.answers.next_token.Observe(before == 0 ? 0
                                                    : gap / static_cast<double>(tokens - before));
}

void Meter::finish(int status, std::string_view body) {
  if (status >= 400) {
    fail();
    return;
  }
  if (serving::Outcome given; read_outcome(body, given)) {
    report_->outcome = given;
    if (generates_ && sent_) {
      const double pace = static_cast<double>(given.output_tokens) / seconds_since(*sent_);
      metrics_.tokens_per_second = std::lerp(metrics_.tokens_per_second, pace, 0.25);
    }
  } else if (generates_ && !body.empty()) {
    outcome().output_tokens = estimate_tokens(body.size());
  }
  const bool is_cut = report_->outcome && report_->outcome->finish_reason == "length";
  reason_ = is_cut ? FinishReason::length : FinishReason::stop;
}

}  // namespace tandem::gateway
