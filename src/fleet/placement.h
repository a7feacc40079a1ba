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

// Cores for each request, none of them twice. They are of one NUMA node where that is possible, and
// there are none if too few are left.
std::vector<std::vector<Core>> assign_cores(const std::vector<Core>& cores,
                                            std::span<const CoreRequest> requests);

}  // namespace tandem::fleet
