#pragma once

#include "gateway/relay/relay.h"
#include "serving/routes.h"

namespace tandem::gateway {

// Adds the routes by which Prometheus finds the tandem workers, and reaches those on loopback.
void add_scrape_routes(serving::Routes& routes, const RelayHost& host, bool has_tls);

}  // namespace tandem::gateway
