#include "gateway/gateway.h"

#include <utility>

#include "base/log.h"
#include "gateway/client_routes.h"
#include "gateway/metrics.h"
#include "serving/signals.h"

namespace tandem::gateway {

namespace {

// Returns the options for the metrics port, which asks for no key.
serving::FrontendOptions keyless(serving::FrontendOptions options) {
  options.keys = {};
  return options;
}

}  // namespace

Gateway::Gateway(http::EventLoop& loop, const GatewayOptions& options)
    : queues_{.loop = loop},
      registry_(queues_, options),
      host_{loop, options, registry_},
      frontend_(loop, options.frontend),
      metrics_frontend_(loop, keyless(options.frontend)),
      chats_(host_, queues_),
      protocols_(frontend_, queues_, chats_,
                 [this](const http::Request& /*request*/) { frontend_.check_open(); }),
      server_(loop, options.http, frontend_),
      admin_routes_(frontend_, registry_, options) {
  frontend_.listens_on(server_);
  if (options.discovery) discovery_.emplace(loop, *options.discovery, registry_);
  add_client_routes(frontend_, host_, queues_, chats_);
  serving::Frontend& shows_metrics = options.metrics_http ? metrics_frontend_ : frontend_;
  shows_metrics.routes().add(serving::metrics_route([this] { return metrics(); }));
  if (options.metrics_http) {
    metrics_frontend_.listens_on(
        metrics_server_.emplace(loop, *options.metrics_http, metrics_frontend_));
    log::info("metrics are at {}/metrics", metrics_server_->url());
  }
  log::info("listening on {}; routing by {}; {}", server_.url(), options.policy.name,
            protocols_.history().description);
  if (options.frontend.keys.empty() && !server_.loopback_only()) {
    log::warn("anyone who can reach {} may use the models. Set a key with --api-key-file.",
              server_.url());
  }
}

void Gateway::drain(std::function<void()> done) {
  frontend_.drain(host_.options.shutdown_timeout, std::move(done));
}

serving::MetricsPage Gateway::metrics() const {
  serving::MetricsPage page = gather_metrics(host_);
  if (discovery_) discovery_->add_metrics(page);
  page.add_http(server_, frontend_);
  return page;
}

void run_gateway(const GatewayOptions& options) {
  {
    http::EventLoop loop;
    std::optional<Gateway> gateway;
    const serving::StopSignals signals(loop, [&] { gateway->drain([&] { loop.stop(); }); });
    gateway.emplace(loop, options);
    if (options.workers.empty() && !options.discovery) {
      log::info("there is no worker yet. Add one with POST /workers.");
    }
    loop.run();
  }
  log::info("stopped");
}

}  // namespace tandem::gateway
