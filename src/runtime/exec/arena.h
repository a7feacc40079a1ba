#pragma once

#include <vector>

#include "runtime/graph/program.h"

namespace tandem {

struct ArenaLayout {
  std::vector<int64_t> offsets;  // By ValueId.
  int64_t bytes = 0;
};

// Values that are never alive together may share memory. A node's outputs lie apart from its
// inputs.
ArenaLayout place_by_lifetime(const Program& program, int max_rows);

}  // namespace tandem
