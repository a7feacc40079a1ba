#include "worker/metrics.h"

#include <utility>

#include "json/writer.h"

namespace tandem::worker {

using serving::AnswerMetrics;

Metrics::Metrics(std::string model_name)
    : model_name_(std::move(model_name)),
      queue_(AnswerMetrics::request_buckets()),
      inference_(AnswerMetrics::request_buckets()),
      prefill_(AnswerMetrics::request_buckets()),
      decode_(AnswerMetrics::request_buckets()) {}

void Metrics::first_token(double seconds_since_arrival) {
  answers_.first_token.Observe(seconds_since_arrival);
}

void Metrics::next_token(double seconds_since_last) {
  answers_.next_token.Observe(seconds_since_last);
}

void Metrics::finished(const GenerationSummary& summary) {
  const double inference = summary.prefill_seconds + summary.decode_seconds;
  if (!answers_.finish(summary.finish_reason, summary.queue_seconds + inference,
                       summary.prompt_tokens, summary.output_tokens)) {
    return;
  }
  queue_.Observe(summary.queue_seconds);
  inference_.Observe(inference);
  prefill_.Observe(summary.prefill_seconds);
  decode_.Observe(summary.decode_seconds);
}

void Metrics::write_latencies(JsonWriter& json) const {
  const auto first = answers_.first_token.Collect().histogram;
  const auto next = answers_.next_token.Collect().histogram;
  json.key("first_tokens").integer(static_cast<int64_t>(first.sample_count));
  json.key("next_tokens").integer(static_cast<int64_t>(next.sample_count));
  json.key("first_token_seconds").number(first.sample_sum);
  json.key("next_token_seconds").number(next.sample_sum);
}

serving::MetricsPage Metrics::gather(const ModelRunner* runner) const {
  serving::MetricsPage page(serving::MetricsPage::Labels{{"model_name", model_name_}});
  if (runner != nullptr) runner->add_metrics(page);
  answers_.add_to(page);
  page.histogram("vllm:request_queue_time_seconds", "From arrival to the first step.", queue_);
  page.histogram("vllm:request_inference_time_seconds", "From the first step to the last token.",
                 inference_);
  page.histogram("vllm:request_prefill_time_seconds", "From the first step to the first token.",
                 prefill_);
  page.histogram("vllm:request_decode_time_seconds", "From the first token to the last.", decode_);
  return page;
}

}  // namespace tandem::worker
