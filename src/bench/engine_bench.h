#pragma once

#include "bench/race.h"
#include "engine/engine.h"

namespace tandem::bench {

// Runs the workloads directly against an engine. The result has the keys of run_race(), plus the
// machine's "ceilings" and each workload's "utilization" of them.
Json bench_engine(Engine& engine, const Device& device, const RaceOptions& options, Json config);

std::string describe_engine_result(const Json& result);

}  // namespace tandem::bench
