#pragma once

#include <set>
#include "runtime/packs/pack.h"

namespace tandem {

// Runs every op and weight layout of a small made-up model on `pack` and on the portable pack, and
// throws an Error that names the first op whose results differ. They must be the same bits, or
// close if the pack declares numerics of its own. A GPU gets only a dense language model.
// Returns the ops that it left to the portable pack, in some form or in all.
std::set<tandem_op_kind> self_test(const PackPtr& pack);

// Returns the ops whose results the self-test compares for a CPU pack.
std::set<tandem_op_kind> self_tested_ops();

}  // namespace tandem
