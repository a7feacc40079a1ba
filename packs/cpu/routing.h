#pragma once

// TANDEM_OP_ROUTE, a row at a time.

#include "kernel.h"

namespace tandem::cpu {

bool can_route(const tandem_op& op);
void route_row(const tandem_op& op, const tandem_step& step, int row, float* out);

}  // namespace tandem::cpu
