#include "gateway/metrics.h"

namespace tandem::gateway {

serving::MetricsPage gather_metrics(const RelayHost& host) {
  // The label lets a query leave out either these samples or the workers' own.
  const prometheus::ClientMetric::Label own{"component", "gateway"};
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
  for (const auto& [name, model] : host.models) {
    serving::MetricsPage part(serving::MetricsPage::Labels{{"model_name", name}, own});
    part.counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not.", model.prompt_tokens);
    part.counter("vllm:generation_tokens_total", "Tokens drawn.", model.output_tokens);
    part.counter("vllm:prefix_cache_queries_total", "Prompt tokens looked up in the prefix cache.",
                 model.prompt_tokens);
    part.counter("vllm:prefix_cache_hits_total", "Prompt tokens found in memory or on disk.",
                 model.cached_tokens);
    model.answers.add_to(part);
    page.append(part);
  }
  return page;
}

}  // namespace tandem::gateway
