#pragma once

#include "gateway/routing/worker_registry.h"
#include "serving/handler.h"

namespace tandem::gateway {

// Sends a POST to every healthy worker that is not a hosted API, and responds with what each said.
void fan_out(serving::Handler& handler, const WorkerRegistry& registry,
             const serving::BodyPtr& body, Clock::duration patience);

}  // namespace tandem::gateway
