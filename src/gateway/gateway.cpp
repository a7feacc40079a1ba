#include "gateway/gateway.h"

#include <utility>

#include "base/log.h"
#include "gateway/client_routes.h"
#include "gateway/metrics.h"
#include "gateway/scrape_targets.h"
#include "serving/auth/usage.h"
#include "serving/signals.h"

namespace tandem::gateway {

namespace {

// Returns the options for the metrics port, which asks for no key.
serving::FrontendOptions keyless(serving::FrontendOptions options) {
  options.keys = {};
  options.tracing.reset();
  return options;
}

}  // namespace

Gateway::Gateway(http::EventLoop& loop, GatewayOptions options)
    : options_(std::move(options)),
      reloader_(loop, options_.frontend.keys, options_.http.tls),
      queues_{.loop = loop},
      registry_(queues_, options_),
      host_{loop, options_, registry_},
      frontend_(loop, options_.frontend),
      metrics_frontend_(loop, keyless(options_.frontend)),
      chats_(host_, queues_),
      protocols_(frontend_, queues_, chats_,
                 [this](const http::Request& /*request*/) { frontend_.check_open(); }),
      server_(loop, options_.http, frontend_),
      admin_routes_(frontend_, registry_, options_) {
  frontend_.listens_on(server_);
  if (options_.discovery) discovery_.emplace(loop, *options_.discovery, registry_);
  add_client_routes(frontend_, host_, queues_, chats_);
  serving::Frontend& shows_metrics = options_.metrics_http ? metrics_frontend_ : frontend_;
  shows_metrics.routes().add(serving::metrics_route([this] { return metrics(); }));
  add_scrape_routes(shows_metrics.routes(), host_, options_.http.tls && !options_.metrics_http);
  serving::add_usage_route(frontend_);
  if (options_.metrics_http) {
    metrics_frontend_.listens_on(
        metrics_server_.emplace(loop, *options_.metrics_http, metrics_frontend_));
    log::info("metrics are at {}/metrics", metrics_server_->url());
  }
  log::info("listening on {}; routing by {}; {}", server_.url(), options_.policy.name,
            protocols_.history().description);
  if (options_.frontend.keys.empty() && !server_.loopback_only()) {
    log::warn("anyone who can reach {} may use the models. Set a key with --api-key-file.",
              server_.url());
  }
}

void Gateway::check_can_become(const GatewayOptions& options) const {
  if (options.frontend.keys.empty() != options_.frontend.keys.empty())
    fail("a gateway cannot gain its first key or lose its last while it runs. Restart the fleet.");
  if (options.http.tls.has_value() != options_.http.tls.has_value())
    fail("a gateway cannot turn TLS on or off while it runs. Restart the fleet.");
}

// The server and the frontend have copies of the keys and the certificate, which change with these.
void Gateway::reconfigure(const GatewayOptions& options) {
  options_.frontend.keys.become(options.frontend.keys);
  options_.frontend.admin_keys.become(options.frontend.admin_keys);
  if (options_.http.tls && options.http.tls) options_.http.tls->become(*options.http.tls);
  reload_files();  // They may have changed since `options` was read.
  options_.policy = options.policy;
  options_.prefill_policy = options.prefill_policy;
  options_.retry = options.retry;
  options_.health = options.health;
  options_.admission = options.admission;
  options_.request_timeout = options.request_timeout;
  options_.shutdown_timeout = options.shutdown_timeout;
  registry_.renew_policies();
  host_.admission.look_soon();
}

void Gateway::drain(std::function<void()> done) {
  frontend_.drain(host_.options.shutdown_timeout, std::move(done));
}

serving::MetricsPage Gateway::metrics() const {
  serving::MetricsPage page = gather_metrics(host_);
  if (discovery_) discovery_->add_metrics(page);
  if (more_metrics) more_metrics(page);
  page.add_server(server_, frontend_);
  return page;
}

void run_gateway(const GatewayOptions& options) {
  {
    http::EventLoop loop;
    std::optional<Gateway> gateway;
    const serving::Signals signals(
        loop, [&] { gateway->drain([&] { loop.stop(); }); }, [&] { gateway->reload_files(); });
    gateway.emplace(loop, options);
    if (options.workers.empty() && !options.discovery) {
      log::info("there is no worker yet. Add one with POST /workers.");
    }
    loop.run();
  }
  log::info("stopped");
}

}  // namespace tandem::gateway
