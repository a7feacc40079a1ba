#pragma once

#include "runtime/packs/pack.h"
#include "runtime/profile/profiler.h"

namespace tandem {

// For each value of a recurrent state and each token: a multiply and three fused ones.
inline constexpr double kDeltaCellOperations = 7;

// An op's name, rows and cost in one step. Bytes count each operand once, wherever it is cached.
// Operations are the multiplies and adds of matmuls and attention.
OpRun describe_run(const tandem_op& op, const Pack& pack, const tandem_step& step);

}  // namespace tandem
