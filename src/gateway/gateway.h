#pragma once

#include <functional>
#include <optional>
#include <string>

#include "api/chat_protocols.h"
#include "gateway/admin_routes.h"
#include "gateway/discovery/discovery.h"
#include "gateway/relay/relay.h"
#include "gateway/relay/relayed_chat.h"
#include "serving/auth/reloader.h"

namespace tandem::gateway {

// The gateway opens its port at once, whatever state the workers are in.
class Gateway {
 public:
  Gateway(http::EventLoop& loop, GatewayOptions options);

  [[nodiscard]] std::string url() const { return server_.url(); }
  [[nodiscard]] WorkerRegistry& registry() { return registry_; }
  [[nodiscard]] AdminRoutes& admin_routes() { return admin_routes_; }

  // Reads the key file and the certificate again.
  void reload_files() { reloader_.reload(); }
  // Takes other keys, another certificate, and other rules for routing, retries and admission.
  void reconfigure(const GatewayOptions& options);
  // Throws if those options would add or remove keys or TLS altogether.
  void check_can_become(const GatewayOptions& options) const;

  // Refuses new requests, and calls back when the others have ended or their time is up.
  void drain(std::function<void()> done);

  std::function<void(serving::MetricsPage&)> more_metrics;  // A fleet adds its own.

 private:
  [[nodiscard]] serving::MetricsPage metrics() const;

  // Each member outlives those after it, which call it.
  GatewayOptions options_;
  serving::Reloader reloader_;
  serving::WorkQueues queues_;
  WorkerRegistry registry_;
  RelayHost host_;
  std::optional<Discovery> discovery_;
  serving::Frontend frontend_;
  serving::Frontend metrics_frontend_;
  RelayedChatService chats_;
  api::ChatProtocols protocols_;
  http::Server server_;
  std::optional<http::Server> metrics_server_;
  AdminRoutes admin_routes_;
};

// Serves until a stop signal.
void run_gateway(const GatewayOptions& options);

}  // namespace tandem::gateway
