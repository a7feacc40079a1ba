#pragma once

#include "engine/engine.h"
#include "fleet/fleet.h"

namespace tandem::fleet {

// Fetches the model if need be, and settles both its workers' memory and their --kv-memory. Left
// to itself, each worker would plan to fill half of the machine.
void size_model(ModelSpec& model, const EngineOptions& engine, uint64_t machine_memory);

}  // namespace tandem::fleet
