#pragma once

// A later host may describe ops with types, operands and fields that this build has never heard
// of. To run such an op would be to misread it in silence, so it is declined.

#include "tandem/kernel_pack.h"

namespace tandem::cpu {

bool is_understood(const tandem_op& op);
bool is_understood(const tandem_weight& weight);

}  // namespace tandem::cpu
