#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/machine.h"

namespace tandem::fleet {

struct CoreRequest {
  int64_t count = 0;
  std::optional<int> home = std::nullopt;  // The NUMA node that holds the worker's memory.
};

// Assigns cores to each request, and no core twice. A request's cores are on one NUMA node where
// possible. A request gets none if too few are left.
std::vector<std::vector<Core>> assign_cores(const std::vector<Core>& cores,
                                            std::span<const CoreRequest> requests);

struct WorkerRequest {
  int64_t cores = 0;  // For each rank.
  int ranks = 1;
  std::vector<int> homes;  // The NUMA node of each rank, if the worker is running.
};

using RankCores = std::vector<std::vector<Core>>;

// Places each rank as a request of its own, so that a worker's ranks can use several nodes. They
// are in the order of their nodes and CPUs. A worker gets cores for all its ranks, or for none.
std::vector<RankCores> place_workers(const std::vector<Core>& cores,
                                     std::span<const WorkerRequest> workers);

}  // namespace tandem::fleet
