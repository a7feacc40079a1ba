#pragma once

#include <vector>

#include "runtime/graph/graph.h"

namespace tandem {

// The nodes that compute one result, in a form that the packs can run.
struct Program {
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  ValueId result = kNoValue;
  std::vector<ValueId> inputs;
  std::vector<ValueId> taps;

  // Returns the values that the caller reads or writes, which must keep their memory and type.
  [[nodiscard]] std::vector<ValueId> exposed() const;

  [[nodiscard]] int result_rows(const Batch& batch) const {
    return values[result].is_image() ? values[result].image.pixels() : batch.output_rows();
  }

  // Returns, for each node, the values that are dead once it has run.
  [[nodiscard]] std::vector<std::vector<ValueId>> last_uses() const;
};

// Drops what neither `result`, the taps nor the state need, and quantises the inputs of quantised
// weights. With kNoValue, only the state is computed.
Program lower(const Graph& graph, ValueId result);

// Merges neighbouring nodes, which changes no bit of the result.
Program fuse(Program program);

}  // namespace tandem
