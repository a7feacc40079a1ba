#pragma once

#include "gateway/routing/worker_registry.h"
#include "serving/handler.h"

namespace tandem::gateway {

// Responds with each worker's state, and with the statistics of each tandem worker that answers in
// time. Without `shows_urls`, workers are named by their ids.
void gather_stats(serving::Handler& handler, const WorkerRegistry& registry, bool shows_urls);

}  // namespace tandem::gateway
