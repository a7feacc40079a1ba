#pragma once

#include <optional>

#include "runtime/exec/op_sequence.h"

namespace tandem::bench {

// The most that the device's threads can do in a second, with nothing else in their way.
struct Ceilings {
  std::optional<double> bytes;  // Read from memory.
  // With the pack's instruction set, if it has one. A multiply and an add count as two.
  std::optional<double> int8_operations;
  std::optional<double> float_operations;
};

// Takes a few seconds, and up to 1 GiB. A GPU's are unknown.
Ceilings measure_ceilings(const Device& device);

}  // namespace tandem::bench
