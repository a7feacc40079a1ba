#pragma once

#include "frontend/handler.h"
#include "gateway/pool.h"

namespace tandem::gateway {

// Responds with each worker's state, and with the counts of those that are tandem and answer in
// time. Without `shows_urls`, they go by their ids.
void gather_stats(frontend::Handler& handler, const Pool& pool, bool shows_urls);

}  // namespace tandem::gateway
