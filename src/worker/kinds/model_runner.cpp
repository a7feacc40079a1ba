#include "worker/kinds/model_runner.h"

namespace tandem::worker {

std::string ModelRunner::stats() const {
  const RequestCounts counts = requests();
  JsonWriter json;
  json.begin_object().key("model").string(backend().model->names.front());
  json.key("running").integer(counts.running).key("waiting").integer(counts.waiting);
  write_own_stats(json);
  return json.end_object().take();
}

void ModelRunner::add_metrics(serving::MetricsPage& page) const {
  const RequestCounts counts = requests();
  page.gauge("vllm:num_requests_running", "Requests that are being computed.", counts.running);
  page.gauge("vllm:num_requests_waiting", "Requests in the queue.", counts.waiting);
  add_own_metrics(page);
}

}  // namespace tandem::worker
