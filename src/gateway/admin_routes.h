#pragma once

#include "api/field.h"
#include "frontend/frontend.h"
#include "gateway/pool.h"

namespace tandem::gateway {

// /workers and the profiles. Without a key for them, they are open only if the
// gateway listens on loopback and asks clients for no key either.
class AdminRoutes {
 public:
  AdminRoutes(frontend::Frontend& frontend, Pool& pool, const GatewayOptions& options);
  AdminRoutes(const AdminRoutes&) = delete;
  AdminRoutes& operator=(const AdminRoutes&) = delete;

  // One more, under the same guard.
  void add(std::string_view method, std::string_view pattern, frontend::Route::Serve serve);

 private:
  frontend::Frontend& frontend_;
  const frontend::ApiKeys& keys_;
};

api::Fields parse_admin_body(const frontend::BodyPtr& body);

}  // namespace tandem::gateway
