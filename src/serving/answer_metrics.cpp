#include "serving/answer_metrics.h"

#include <utility>

namespace tandem::serving {
namespace {

using Buckets = prometheus::Histogram::BucketBoundaries;

Buckets token_buckets() {
  Buckets buckets;
  for (int power = 1; power <= 100'000; power *= 10) {
    buckets.insert(buckets.end(), {1.0 * power, 2.0 * power, 5.0 * power});
  }
  return buckets;
}

}  // namespace

AnswerMetrics::AnswerMetrics()
    : first_token(Buckets{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75,
                          1,     2.5,   5,    7.5,  10,   20,   40,   80,  160,  640, 2560}),
      next_token(Buckets{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5,
                         7.5, 10, 20, 40, 80}),
      end_to_end(request_buckets()),
      prompt_tokens(token_buckets()),
      output_tokens(token_buckets()) {}

Buckets AnswerMetrics::request_buckets() {
  return {0.3, 0.5, 0.8, 1,  1.5, 2,   2.5, 5,   10,   15,  20,
          30,  40,  50,  60, 120, 240, 480, 960, 1920, 7680};
}

bool AnswerMetrics::finish(FinishReason reason, double seconds, int64_t prompt_size,
                           int64_t output_size) {
  ++finished.at(static_cast<size_t>(reason));
  if (reason == FinishReason::cancelled || reason == FinishReason::error) return false;
  end_to_end.Observe(seconds);
  prompt_tokens.Observe(static_cast<double>(prompt_size));
  output_tokens.Observe(static_cast<double>(output_size));
  return true;
}

void AnswerMetrics::add_to(MetricsPage& page) const {
  for (const auto& [reason, name] : {std::pair{FinishReason::stop, "stop"},
                                     {FinishReason::length, "length"},
                                     {FinishReason::cancelled, "abort"},
                                     {FinishReason::error, "error"}}) {
    page.counter("vllm:request_success_total", "Sequences that have ended.",
                 finished.at(static_cast<size_t>(reason)), {{"finished_reason", name}});
  }
  page.histogram("vllm:time_to_first_token_seconds", "From arrival to the first token.",
                 first_token);
  page.histogram("vllm:inter_token_latency_seconds", "From one token to the next.", next_token);
  page.histogram("vllm:time_per_output_token_seconds", "The older name of the inter-token latency.",
                 next_token);
  page.histogram("vllm:e2e_request_latency_seconds", "From arrival to the last token.", end_to_end);
  page.histogram("vllm:request_prompt_tokens", "The lengths of prompts.", prompt_tokens);
  page.histogram("vllm:request_generation_tokens", "The lengths of answers.", output_tokens);
}

}  // namespace tandem::serving
