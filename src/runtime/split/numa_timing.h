#pragma once

#include "runtime/exec/op_sequence.h"

namespace tandem {

// The seconds that one row takes through a chain of matmuls, with their weights split over the
// pool's NUMA nodes and without.
struct NumaTiming {
  double split;
  double whole;
};

// Times made-up matrices that resemble a model's: a token reads `token_bytes` in `matmuls` ops. It
// reads no more than half a GiB of them.
NumaTiming time_numa(const Device& device, double token_bytes, int matmuls);

}  // namespace tandem
