#pragma once

#include <vector>

#include "runtime/graph/program.h"

namespace tandem {

struct ArenaLayout {
  std::vector<int64_t> offsets;  // Indexed by ValueId.
  int64_t bytes = 0;
};

// Gives each value an offset in the arena. Values that are never alive together may share memory,
// but a node's outputs never overlap its inputs.
ArenaLayout place_by_lifetime(const Program& program, int max_rows);

}  // namespace tandem
