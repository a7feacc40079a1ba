#pragma once

#include <optional>

#include "runtime/exec/op_sequence.h"

namespace tandem::bench {

// The peak rates of the device's threads, per second, with nothing else running.
struct Ceilings {
  std::optional<double> bytes;  // The bytes read from memory.
  // These are measured with the pack's instruction set, if it has one. A multiply and an add count
  // as two operations.
  std::optional<double> int8_operations;
  std::optional<double> float_operations;
};

// Takes a few seconds, and up to 1 GiB of memory. A GPU's ceilings are left unknown.
Ceilings measure_ceilings(const Device& device);

}  // namespace tandem::bench
