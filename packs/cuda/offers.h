#pragma once

// The pack takes the ops and weights of dense language models and their drafts. It declines any
// that use something that a newer host has added.

#include "tandem/kernel_pack.h"

namespace tandem::cuda {

bool is_offered(const tandem_weight& weight);
bool is_offered(const tandem_op& op);

}  // namespace tandem::cuda
