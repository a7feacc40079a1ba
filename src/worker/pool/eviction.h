#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tandem::worker {

// A loaded model that is not pinned.
struct ResidentModel {
  size_t index;
  uint64_t bytes;
  uint64_t last_use;  // A higher value is more recent.
  bool busy;
};

// Returns the indices of the models to evict, to free `lacking` bytes. Idle models go before busy
// ones, and the least recently used first. No model is evicted that could stay. Evicting all of
// them must free enough.
std::vector<size_t> choose_evictions(std::vector<ResidentModel> residents, uint64_t lacking);

}  // namespace tandem::worker
