#pragma once

#include <functional>
#include <optional>
#include <string>

#include "api/chat_protocols.h"
#include "gateway/admin_routes.h"
#include "gateway/discovery/discovery.h"
#include "gateway/relay/relay.h"
#include "gateway/relay/relayed_chat.h"

namespace tandem::gateway {

// The gateway opens its port at once, whatever state the workers are in. `options` must outlive it.
class Gateway {
 public:
  Gateway(http::EventLoop& loop, const GatewayOptions& options);

  [[nodiscard]] std::string url() const { return server_.url(); }
  [[nodiscard]] WorkerRegistry& registry() { return registry_; }
  [[nodiscard]] AdminRoutes& admin_routes() { return admin_routes_; }

  // Refuses new requests, and calls back when the others have ended or their time is up.
  void drain(std::function<void()> done);

 private:
  [[nodiscard]] serving::MetricsPage metrics() const;

  // Each member outlives those after it, which call it.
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
