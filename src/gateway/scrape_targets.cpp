#include "gateway/scrape_targets.h"

#include "json/writer.h"
#include "serving/handler.h"
#include "serving/metrics_page.h"

namespace tandem::gateway {
namespace {

constexpr std::string_view kWorkerMetricsPath = "/metrics/workers/{name}";

http::Url metrics_url(const Worker& worker) { return http::Url::parse(worker.link().pages_url()); }

bool is_on_loopback_host(std::string_view authority) {
  return authority.starts_with("127.0.0.1:") || authority.starts_with("[::1]:") ||
         authority.starts_with("localhost:");
}

bool is_on_loopback(const http::Url& url) {
  return !url.tls && is_on_loopback_host(url.authority_with_port());
}

// The form is that of Prometheus's HTTP service discovery.
std::string list_targets(const WorkerRegistry& registry, const http::Request& request,
                         bool has_tls) {
  const bool is_asked_from_here = is_on_loopback_host(request.header("Host"));
  JsonWriter json;
  json.begin_list();
  for (const WorkerRegistry::WorkerPtr& worker : registry.workers()) {
    if (!worker->can_resume()) continue;
    const http::Url url = metrics_url(*worker);
    const bool is_relayed = is_on_loopback(url) && !is_asked_from_here;
    json.begin_object().key("targets").begin_list();
    json.string(is_relayed ? std::string(request.header("Host")) : url.authority_with_port());
    json.end_list().key("labels").begin_object();
    json.key("__scheme__").string((is_relayed ? has_tls : url.tls) ? "https" : "http");
    json.key("__metrics_path__")
        .string(is_relayed ? "/metrics/workers/" + worker->id() : url.path + "/metrics");
    json.key("instance").string(url.authority_with_port());
    json.key("role").string(role_name(worker->spec().role)).end_object().end_object();
  }
  return json.end_list().take();
}

struct Scrape final : serving::Task {
  std::unique_ptr<Link> link;
  std::optional<Fetch> fetch;
};

void relay_metrics(serving::Handler& handler, const RelayHost& host) {
  const Worker& worker = host.registry.find(handler.name());
  const http::Url url = metrics_url(worker);
  if (!worker.can_resume() || !is_on_loopback(url)) {
    throw http::StatusError(404, "worker_not_found",
                            "Ask this worker itself. /metrics/targets has its address.");
  }
  const auto scrape = std::make_shared<Scrape>();
  scrape->link = make_http_link(host.loop, url, std::nullopt);
  scrape->fetch.emplace(
      *scrape->link, UpstreamRequest{"/metrics", {}, nullptr, {}, ""}, host.options.health.timeout,
      [&handler](const Fetch::Result& result) {
        if (result.status == 200) {
          handler.respond(200, serving::kMetricsType, result.body);
        } else {
          handler.report(http::StatusError(502, "worker_failed", "The worker does not answer."));
        }
      });
  handler.attach(scrape);
}

}  // namespace

void add_scrape_routes(serving::Routes& routes, const RelayHost& host, bool has_tls) {
  using serving::BodyPtr;
  using serving::Handler;
  routes.add({"GET", "/metrics/targets", serving::Route::Access::probe, nullptr,
              [&host, has_tls](Handler& handler, const BodyPtr& /*body*/) {
                handler.respond(200, serving::kJson,
                                list_targets(host.registry, handler.request(), has_tls));
              }});
  // A probe must answer at once, so this is no probe.
  routes.add(
      {"GET", kWorkerMetricsPath, serving::Route::Access::open, nullptr,
       [&host](Handler& handler, const BodyPtr& /*body*/) { relay_metrics(handler, host); }});
}

}  // namespace tandem::gateway
