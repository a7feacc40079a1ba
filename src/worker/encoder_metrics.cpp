#include "worker/encoder_metrics.h"

#include "json/writer.h"
#include "worker/step_metrics.h"

namespace tandem::worker {

void add_encoder_metrics(serving::MetricsPage& page, const retrieval::EncoderStats& stats) {
  page.gauge("vllm:num_requests_running", "Requests whose texts are being read.", stats.running);
  page.gauge("vllm:num_requests_waiting", "Requests in the queue.", stats.waiting);
  page.counter("vllm:prompt_tokens_total", "Tokens read.", stats.tokens);
  page.counter("tandem:encoded_texts_total", "Texts embedded, or pairs ranked.", stats.passages);
  page.counter("tandem:encoder_cancellations_total", "Requests that were given up.",
               stats.cancelled);
  page.counter("tandem:encoder_shared_steps_total", "Steps with texts of several requests.",
               stats.shared_steps);
  add_step_counts(page, stats.steps);
}

std::string encoder_summary(std::string_view model_name, const retrieval::EncoderStats& stats) {
  JsonWriter json;
  json.begin_object().key("model").string(model_name);
  json.key("running").integer(stats.running).key("waiting").integer(stats.waiting);
  return json.key("prompt_tokens").integer(static_cast<int64_t>(stats.tokens)).end_object().take();
}

}  // namespace tandem::worker
