#include "worker/metrics.h"

#include <utility>
#include <vector>

#include "tandem/kernel_pack.h"

#include "json/writer.h"

namespace tandem::worker {
namespace {

using Buckets = prometheus::Histogram::BucketBoundaries;
using Page = serving::MetricsPage;

// The bounds are vLLM's, so that its histograms and ours can be added up.
Buckets first_token_buckets() {
  return {0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75,
          1,     2.5,   5,    7.5,  10,   20,   40,   80,  160,  640, 2560};
}

Buckets next_token_buckets() {
  return {0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5,
          0.75, 1,     2.5,  5,     7.5, 10,   20,  40,  80};
}

Buckets request_buckets() {
  return {0.3, 0.5, 0.8, 1,  1.5, 2,   2.5, 5,   10,   15,  20,
          30,  40,  50,  60, 120, 240, 480, 960, 1920, 7680};
}

Buckets token_buckets() {
  Buckets buckets;
  for (int power = 1; power <= 100'000; power *= 10) {
    buckets.insert(buckets.end(), {1.0 * power, 2.0 * power, 5.0 * power});
  }
  return buckets;
}

}  // namespace

Metrics::Metrics(std::string model_name)
    : model_name_(std::move(model_name)),
      first_token_(first_token_buckets()),
      next_token_(next_token_buckets()),
      end_to_end_(request_buckets()),
      queue_(request_buckets()),
      inference_(request_buckets()),
      prefill_(request_buckets()),
      decode_(request_buckets()),
      prompt_tokens_(token_buckets()),
      output_tokens_(token_buckets()) {}

void Metrics::first_token(double seconds_since_arrival) {
  first_token_.Observe(seconds_since_arrival);
}

void Metrics::next_token(double seconds_since_last) { next_token_.Observe(seconds_since_last); }

void Metrics::finished(const GenerationSummary& summary) {
  const FinishReason reason = summary.finish_reason;
  ++finished_.at(static_cast<size_t>(reason));
  // An answer that was cut short would make the latencies look better than they are.
  if (reason == FinishReason::cancelled || reason == FinishReason::error) return;
  const double inference = summary.prefill_seconds + summary.decode_seconds;
  end_to_end_.Observe(summary.queue_seconds + inference);
  queue_.Observe(summary.queue_seconds);
  inference_.Observe(inference);
  prefill_.Observe(summary.prefill_seconds);
  decode_.Observe(summary.decode_seconds);
  prompt_tokens_.Observe(summary.prompt_tokens);
  output_tokens_.Observe(summary.output_tokens);
}

void Metrics::write_latencies(JsonWriter& json) const {
  const auto first = first_token_.Collect().histogram;
  const auto next = next_token_.Collect().histogram;
  json.key("first_tokens").integer(static_cast<int64_t>(first.sample_count));
  json.key("next_tokens").integer(static_cast<int64_t>(next.sample_count));
  json.key("first_token_seconds").number(first.sample_sum);
  json.key("next_token_seconds").number(next.sample_sum);
}

Page Metrics::gather(const ModelRunner* runner) const {
  Page page(Page::Labels{{"model_name", model_name_}});
  if (runner != nullptr) runner->add_metrics(page);
  for (const auto& [reason, name] : {std::pair{FinishReason::stop, "stop"},
                                     {FinishReason::length, "length"},
                                     {FinishReason::cancelled, "abort"},
                                     {FinishReason::error, "error"}}) {
    page.counter("vllm:request_success_total", "Sequences that have ended.",
                 finished_.at(static_cast<size_t>(reason)), {{"finished_reason", name}});
  }
  page.histogram("vllm:time_to_first_token_seconds", "From arrival to the first token.",
                 first_token_);
  page.histogram("vllm:inter_token_latency_seconds", "From one token to the next.", next_token_);
  page.histogram("vllm:time_per_output_token_seconds", "The older name of the inter-token latency.",
                 next_token_);
  page.histogram("vllm:e2e_request_latency_seconds", "From arrival to the last token.",
                 end_to_end_);
  page.histogram("vllm:request_queue_time_seconds", "From arrival to the first step.", queue_);
  page.histogram("vllm:request_inference_time_seconds", "From the first step to the last token.",
                 inference_);
  page.histogram("vllm:request_prefill_time_seconds", "From the first step to the first token.",
                 prefill_);
  page.histogram("vllm:request_decode_time_seconds", "From the first token to the last.", decode_);
  page.histogram("vllm:request_prompt_tokens", "The lengths of prompts.", prompt_tokens_);
  page.histogram("vllm:request_generation_tokens", "The lengths of answers.", output_tokens_);
  return page;
}

}  // namespace tandem::worker
