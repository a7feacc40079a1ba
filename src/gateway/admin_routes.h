#pragma once

#include "api/field.h"
#include "gateway/routing/worker_registry.h"
#include "serving/frontend.h"

namespace tandem::gateway {

// Serves /workers and the profiling routes. Without a key for them, they are open only if the
// gateway listens on loopback and asks clients for no key either.
class AdminRoutes {
 public:
  AdminRoutes(serving::Frontend& frontend, WorkerRegistry& registry, const GatewayOptions& options);
  AdminRoutes(const AdminRoutes&) = delete;
  AdminRoutes& operator=(const AdminRoutes&) = delete;

  // Adds another route, with the same access check.
  void add(std::string_view method, std::string_view pattern, serving::Route::Serve serve);

 private:
  serving::Frontend& frontend_;
  const serving::ApiKeys& keys_;
};

api::Fields parse_admin_body(const serving::BodyPtr& body);

}  // namespace tandem::gateway
