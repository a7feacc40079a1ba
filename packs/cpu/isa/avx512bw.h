#pragma once

// AVX-512 F and BW, as on Skylake. isa/portable.h describes the interface.

#include "isa/avx512_common.h"

namespace tandem::cpu {

TANDEM_INLINE Words byte_magnitudes(Words bytes) {
  return as<Words>(_mm512_abs_epi8(as<__m512i>(bytes)));
}

TANDEM_INLINE Words negative_bytes(Words bytes) {
  return as<Words>(_mm512_movm_epi8(_mm512_movepi8_mask(as<__m512i>(bytes))));
}

TANDEM_INLINE Words times_byte_signs(Words bytes, Words signs) {
  const auto values = as<__m512i>(bytes);
  const __mmask64 negative = _mm512_movepi8_mask(as<__m512i>(signs));
  return as<Words>(_mm512_mask_sub_epi8(values, negative, __m512i{}, values));
}

TANDEM_INLINE Shorts multiply_pairs(Words unsigned_bytes, Words signed_bytes) {
  return as<Shorts>(_mm512_maddubs_epi16(as<__m512i>(unsigned_bytes), as<__m512i>(signed_bytes)));
}

TANDEM_INLINE Ints add_pairs(Shorts pairs) {
  return as<Ints>(_mm512_madd_epi16(as<__m512i>(pairs), _mm512_set1_epi16(1)));
}

}  // namespace tandem::cpu

#include "isa/dot_by_pairs.h"
