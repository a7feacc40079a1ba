#include "gateway/gateway.h"

#include "base/log.h"
#include "frontend/signals.h"
#include "gateway/admin_routes.h"
#include "gateway/client_routes.h"
#include "gateway/metrics.h"

namespace tandem::gateway {
namespace {

class Gateway {
 public:
  explicit Gateway(const GatewayOptions& options)
      : signals_(loop_, [&] { frontend_.drain(options.shutdown_timeout, [&] { loop_.stop(); }); }),
        pool_(loop_, options),
        host_{loop_, options, pool_},
        frontend_(loop_, options.frontend),
        metrics_frontend_(loop_, {}),
        server_(loop_, options.http, frontend_) {
    const bool is_open = options.frontend.keys.empty();
    add_client_routes(frontend_, host_);
    add_admin_routes(frontend_.routes(), pool_, options, is_open && server_.loopback_only());
    frontend::Frontend& shows_metrics = options.metrics_http ? metrics_frontend_ : frontend_;
    shows_metrics.routes().add(frontend::metrics_route([this] {
      frontend::MetricsPage page = gather_metrics(host_);
      page.add_http(server_, frontend_);
      return page;
    }));
    if (options.metrics_http) {
      metrics_server_.emplace(loop_, *options.metrics_http, metrics_frontend_);
      log::info("metrics are at {}/metrics", metrics_server_->url());
    }
    log::info("listening on {}; routing by {}", server_.url(), options.policy.name);
    if (options.workers.empty()) log::info("there is no worker yet. Add one with POST /workers.");
    if (is_open && !server_.loopback_only()) {
      log::warn("anyone who can reach {} may use the models. Set a key with --api-key-file.",
                server_.url());
    }
  }

  void run() { loop_.run(); }

 private:
  // Each outlives those after it, which call it.
  http::EventLoop loop_;
  frontend::StopSignals signals_;
  Pool pool_;
  RelayHost host_;
  frontend::Frontend frontend_;
  frontend::Frontend metrics_frontend_;
  http::Server server_;
  std::optional<http::Server> metrics_server_;
};

}  // namespace

void run_gateway(const GatewayOptions& options) {
  Gateway(options).run();
  log::info("stopped");
}

}  // namespace tandem::gateway
