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

}  // namespace tandem::cpu

#include "isa/dot_by_pairs.h"
