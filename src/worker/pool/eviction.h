#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tandem::worker {

// A loaded model that is not pinned.
struct ResidentModel {
  size_t index;
  uint64_t bytes;
  uint64_t last_use;  // Higher is later.
  bool busy;
};

// The indices of those that are to leave, for `lacking` more bytes. Idle ones go before busy ones,
// and the least recently used first. None goes that could stay. All together must free enough.
std::vector<size_t> choose_evictions(std::vector<ResidentModel> residents, uint64_t lacking);

}  // namespace tandem::worker
