#pragma once

#include <vector>

#include "runtime/graph/graph.h"
#include "runtime/split/ranks.h"

namespace tandem {

// Completes an op's outputs with the parts that other ranks computed. Bytes are only copied, so the
// result is that of one process.
class Gatherer {
 public:
  // Every rank calls it after the op has run.
  void gather(Ranks& ranks, const Node& node, const tandem_op& op, const tandem_step& step);

 private:
  std::vector<std::vector<std::byte>> parts_;  // Each rank's bytes, in one piece.
  std::vector<Ranks::Transfer> transfers_;
};

}  // namespace tandem
