#pragma once

// A race runs rounds of workloads against one target, or against two targets in turn.

#include "bench/harness.h"
#include "bench/load.h"

namespace tandem::bench {

inline constexpr std::string_view kRivalPrefix = "rival.";

struct RaceOptions {
  std::vector<Workload> workloads;
  StepCounts rounds;
  uint64_t seed = 0;
  std::optional<std::string> note;
};

struct Race {
  Target own;
  Target rival;  // It gets the same prompts, after `own`. It may be empty.
  // These return the CPU seconds that each target has used so far. Either may be empty.
  std::function<double()> own_cpu;
  std::function<double()> rival_cpu;
  int vocabulary = 0;
  // This is called after each round of `own`. It may be empty.
  std::function<void(const Workload&, const Round&, bool measured)> observe;
};

// A step is a round of every workload, with metrics such as "decode.tokens_per_s",
// "rival.decode.tokens_per_s" and "decode.ratio". The result also has "latency", with percentiles
// over all the measured requests. Its memory is left for the caller to fill in.
Json run_race(const Race& race, const RaceOptions& options, const Json& provenance, Json config);

// Formats a result of run_race() as tables.
std::string describe_race(const Json& result);

}  // namespace tandem::bench
