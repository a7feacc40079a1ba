#pragma once

// A newer host may describe ops with types, operands and fields that this build does not know.
// Running such an op would silently misread it, so the pack declines it.

#include "tandem/kernel_pack.h"

namespace tandem::cpu {

bool is_understood(const tandem_op& op);
bool is_understood(const tandem_weight& weight);

}  // namespace tandem::cpu
