#pragma once

#include "frontend/frontend.h"
#include "gateway/relay.h"

namespace tandem::gateway {

// The API that clients use, and the probes.
void add_client_routes(frontend::Frontend& frontend, RelayHost& host);

}  // namespace tandem::gateway
