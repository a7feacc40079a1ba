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

}  // namespace tandem::fleet
