#pragma once

#include "fleet/plan.h"
#include "worker/worker.h"

namespace tandem::fleet {

// Fetches the model if necessary, and sets its ranks' memory and their --kv-memory. Left
// to itself, each worker would plan to fill half of the machine.
void size_model(ModelSpec& model, const worker::WorkerOptions& options, const Plan& plan,
                uint64_t machine_memory);

}  // namespace tandem::fleet
