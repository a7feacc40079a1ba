#pragma once

#include <array>

#include "runtime/weights.h"

namespace tandem {

inline constexpr std::array kAllDTypes{DType::f32,  DType::f16,    DType::bf16,  DType::q8_0,
                                       DType::q4_0, DType::q4_1,   DType::q5_0,  DType::q5_1,
                                       DType::q2_k, DType::q3_k,   DType::q4_k,  DType::q5_k,
                                       DType::q6_k, DType::iq4_nl, DType::iq4_xs};

// Makes up weights, for checking kernels. The same seed gives the same values on any machine.
class SyntheticWeights {
 public:
  SyntheticWeights(WeightStore& store, uint64_t seed) : store_(store), seed_(seed) {}

  // Uses every code of the type, at a scale that roughly keeps an input's size. A quantised
  // matrix's columns are whole blocks.
  const Weight& matrix(DType type, int64_t rows, int64_t columns);

  // Values between `low` and `high`.
  const Vector& vector(int64_t size, float low, float high);

 private:
  WeightStore& store_;
  uint64_t seed_;
};

}  // namespace tandem
