#pragma once

#include "gateway/options.h"

namespace tandem::gateway {

// Opens the port, whatever state the workers are in, and serves until SIGTERM or SIGINT.
void run_gateway(const GatewayOptions& options);

}  // namespace tandem::gateway
