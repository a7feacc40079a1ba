#pragma once

#include "api/admin_body.h"
#include "gateway/routing/worker_registry.h"
#include "serving/frontend.h"

namespace tandem::gateway {

// Serves /workers and the profiling routes, to admins.
class AdminRoutes {
 public:
  AdminRoutes(serving::Frontend& frontend, WorkerRegistry& registry, const GatewayOptions& options);
  AdminRoutes(const AdminRoutes&) = delete;
  AdminRoutes& operator=(const AdminRoutes&) = delete;

  // Adds another route, with the same access check.
  void add(std::string_view method, std::string_view pattern, serving::Route::Serve serve);

 private:
  serving::Frontend& frontend_;
};

}  // namespace tandem::gateway
