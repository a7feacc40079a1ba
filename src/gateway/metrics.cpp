#include "gateway/metrics.h"

namespace tandem::gateway {

serving::MetricsPage gather_metrics(const RelayHost& host) {
  serving::MetricsPage page({});
  page.gauge("tandem:gateway_requests_running", "Requests that have been admitted.",
             host.admission.running());
  page.gauge("tandem:gateway_requests_waiting", "Requests in the queue.", host.admission.waiting());
  page.counter("tandem:gateway_retries_total", "Attempts after a request's first.", host.retries);
  page.counter("tandem:gateway_resumes_total", "Times that a stream went on in mid-reply.",
               host.resumes);
  for (const WorkerRegistry::WorkerPtr& worker : host.registry.workers()) {
    const serving::MetricsPage::Labels labels{{"worker", worker->url()}};
    page.gauge("tandem:gateway_worker_healthy", "1 if it passes its checks.",
               worker->health() == Worker::Health::ready ? 1 : 0, labels);
    page.gauge("tandem:gateway_worker_circuit_open", "1 if its failures keep requests away.",
               worker->breaker().closed() ? 0 : 1, labels);
    page.gauge("tandem:gateway_worker_load", "Its requests under way.", worker->load, labels);
    page.counter("tandem:gateway_worker_requests_total", "Attempts that it was sent.",
                 worker->requests(), labels);
    page.counter("tandem:gateway_worker_failures_total", "Attempts that failed by its fault.",
                 worker->failures(), labels);
    page.histogram("tandem:gateway_worker_request_seconds", "How long its attempts took.",
                   worker->durations(), labels);
  }
  return page;
}

}  // namespace tandem::gateway
