#pragma once

#include "runtime/graph/weights.h"

namespace tandem {

// Generates weights for checking kernels. The same seed gives the same values on any machine.
class SyntheticWeights {
 public:
  SyntheticWeights(WeightStore& store, uint64_t seed) : store_(store), seed_(seed) {}

  // Uses every code of the type, at a scale that roughly keeps an input's size. A quantised
  // matrix's columns are whole blocks.
  const Weight& matrix(DType type, int64_t rows, int64_t columns, int heads = 0);

  // Returns `count` such matrices as one weight, as WeightStore::add_stack lays them out.
  const Weight& stack(DType type, int count, int64_t rows, int64_t columns);
  // Returns values between `low` and `high`.
  const Vector& vector(int64_t size, float low, float high);

 private:
  RowSource next_rows(DType type, int64_t columns);

  WeightStore& store_;
  uint64_t seed_;
};

}  // namespace tandem
