#include "worker/image_metrics.h"

#include "json/writer.h"

namespace tandem::worker {

void add_image_metrics(serving::MetricsPage& page, const diffusion::ImageStats& stats) {
  page.gauge("vllm:num_requests_running", "Requests whose pictures are being drawn.",
             stats.running);
  page.gauge("vllm:num_requests_waiting", "Requests in the queue.", stats.waiting);
  page.counter("tandem:images_total", "Pictures drawn.", stats.images);
  page.counter("tandem:image_steps_total", "Denoising steps taken.", stats.steps);
  page.counter("tandem:image_cancellations_total", "Requests that were given up.", stats.cancelled);
  page.counter("tandem:image_plans_total", "Plans captured.", stats.runs.captured);
  for (const auto& [mode, runs] :
       {std::pair{"replayed", stats.runs.replayed}, {"eager", stats.runs.eager}}) {
    page.counter("tandem:image_network_runs_total", "Runs of the model's networks.", runs,
                 {{"mode", mode}});
  }
}

std::string image_summary(std::string_view model_name, const diffusion::ImageStats& stats) {
  JsonWriter json;
  json.begin_object().key("model").string(model_name);
  json.key("running").integer(stats.running).key("waiting").integer(stats.waiting);
  return json.key("images").integer(static_cast<int64_t>(stats.images)).end_object().take();
}

}  // namespace tandem::worker
