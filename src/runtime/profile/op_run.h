#pragma once

#include "runtime/graph/graph.h"
#include "runtime/profile/profiler.h"

namespace tandem {

// Returns an op's name, rows and cost in one step. `op` is the node with its tensors. The bytes
// count each operand once, wherever it is cached.
OpRun describe_run(const Node& node, const tandem_op& op, const tandem_step& step);

}  // namespace tandem
