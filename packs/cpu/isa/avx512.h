#pragma once

// AVX-512 F, BW and VNNI. isa/portable.h describes the interface.

#include "isa/avx512_common.h"

namespace tandem::cpu {

template <int Bits>
inline constexpr bool kSignedCodes = false;

template <int Bits>
TANDEM_INLINE Words for_many_rows(Words codes) {
  return codes;
}

template <int Bits, int Steps>
struct Dot {
  Ints total;

  template <int Step>
  TANDEM_INLINE void add(Words codes, const int8_t* x) {
    const Ints values = splat(load<int32_t>(x + 4 * Step));
    total =
        as<Ints>(_mm512_dpbusd_epi32(as<__m512i>(total), as<__m512i>(codes), as<__m512i>(values)));
  }
};

inline constexpr bool kDotSumsPairs = false;

TANDEM_INLINE Ints add_weighted(Ints total, Words bytes, const int8_t* weights) {
  const Ints repeated = splat(load<int32_t>(weights));
  return as<Ints>(
      _mm512_dpbusd_epi32(as<__m512i>(total), as<__m512i>(repeated), as<__m512i>(bytes)));
}

}  // namespace tandem::cpu
