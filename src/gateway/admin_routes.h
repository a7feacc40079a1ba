#pragma once

#include "api/field.h"
#include "frontend/frontend.h"
#include "gateway/pool.h"

namespace tandem::gateway {

// /workers and the profiles. Without a key for them, they are open only if `is_private`: the
// gateway listens on loopback and asks clients for no key either.
class AdminRoutes {
 public:
  AdminRoutes(frontend::Routes& routes, Pool& pool, const GatewayOptions& options, bool is_private);
  AdminRoutes(const AdminRoutes&) = delete;
  AdminRoutes& operator=(const AdminRoutes&) = delete;

  // One more, under the same guard.
  void add(std::string_view method, std::string_view pattern, frontend::Route::Serve serve);

 private:
  frontend::Routes& routes_;
  const frontend::ApiKeys& keys_;
  bool is_private_;
};

api::Fields parse_admin_body(const frontend::BodyPtr& body);

}  // namespace tandem::gateway
