#pragma once

#include <vector>

#include "runtime/graph.h"

namespace tandem {

// The nodes that compute one result, in a form that the packs can run.
struct Program {
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  ValueId result = kNoValue;

  // For each node, the values that are dead once it has run.
  [[nodiscard]] std::vector<std::vector<ValueId>> last_uses() const;
};

// Drops what neither `result` nor the state needs, and quantises the inputs of quantised weights.
Program lower(const Graph& graph, ValueId result);

// Merges neighbouring nodes, which changes no bit of the result.
Program fuse(Program program);

}  // namespace tandem
