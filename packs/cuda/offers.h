#pragma once

// Which ops and weights the pack takes: those of dense language models and their drafts, with
// nothing in them that a later host may have added.

#include "tandem/kernel_pack.h"

namespace tandem::cuda {

bool is_offered(const tandem_weight& weight);
bool is_offered(const tandem_op& op);

}  // namespace tandem::cuda
