#pragma once

#include "gateway/routing/worker_registry.h"
#include "serving/handler.h"

namespace tandem::gateway {

// Responds with each worker's state, and with the counts of those that are tandem and answer in
// time. Without `shows_urls`, they go by their ids.
void gather_stats(serving::Handler& handler, const WorkerRegistry& registry, bool shows_urls);

}  // namespace tandem::gateway
