#pragma once

#include "frontend/frontend.h"
#include "gateway/pool.h"

namespace tandem::gateway {

// /workers and the profiles. Without a key for them, they are open only if `is_private`: the
// gateway listens on loopback and asks clients for no key either.
void add_admin_routes(frontend::Routes& routes, Pool& pool, const GatewayOptions& options,
                      bool is_private);

}  // namespace tandem::gateway
