#pragma once

// AVX2 with FMA and F16C. isa/portable.h describes the interface.

#include "isa/avx2_common.h"

namespace tandem::cpu {

TANDEM_INLINE Words byte_magnitudes(Words bytes) {
  return as<Words>(_mm256_abs_epi8(as<__m256i>(bytes)));
}

TANDEM_INLINE Words negative_bytes(Words bytes) {
  return as<Words>(_mm256_cmpgt_epi8(__m256i{}, as<__m256i>(bytes)));
}

TANDEM_INLINE Words times_byte_signs(Words bytes, Words signs) {
  return as<Words>(_mm256_sign_epi8(as<__m256i>(bytes), as<__m256i>(signs)));
}

TANDEM_INLINE Shorts multiply_pairs(Words unsigned_bytes, Words signed_bytes) {
  return as<Shorts>(_mm256_maddubs_epi16(as<__m256i>(unsigned_bytes), as<__m256i>(signed_bytes)));
}

TANDEM_INLINE Ints add_pairs(Shorts pairs) {
  return as<Ints>(_mm256_madd_epi16(as<__m256i>(pairs), _mm256_set1_epi16(1)));
}

#define TANDEM_MAY_HAVE_ONE_MULTIPLIER

// Zen 1 and 2 have one unit that multiplies vectors of integers, and three that add them.
TANDEM_INLINE bool has_one_multiplier() { return __builtin_cpu_is("amdfam17h"); }

// Adds the products of each lane's two pairs.
TANDEM_INLINE Ints multiply_shorts(Shorts a, Shorts b) {
  return as<Ints>(_mm256_madd_epi16(as<__m256i>(a), as<__m256i>(b)));
}

TANDEM_INLINE int32_t sum_lanes(Ints lanes) {
  auto sums = __builtin_shufflevector(lanes, lanes, 0, 1, 2, 3) +
              __builtin_shufflevector(lanes, lanes, 4, 5, 6, 7);
  sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1);
  return sums[0] + sums[1];
}

}  // namespace tandem::cpu

#include "isa/dot_by_pairs.h"
