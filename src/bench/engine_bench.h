#pragma once

#include "bench/race.h"
#include "engine/engine.h"

namespace tandem::bench {

// Plays the workloads straight into an engine. Beside a race's keys, the result has the machine's
// "ceilings", and each workload's "utilization" of them.
Json bench_engine(Engine& engine, const Device& device, const RaceOptions& options, Json config);

std::string describe_engine_result(const Json& result);

}  // namespace tandem::bench
