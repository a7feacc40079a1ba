#pragma once

// Dot products for x86 with VNNI, whose vpdpbusd sums four products into each lane. The header
// that includes this one first defines add_quads().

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
    total = add_quads(total, codes, as<Words>(splat(load<int32_t>(x + 4 * Step))));
  }
};

inline constexpr bool kDotSumsPairs = false;

TANDEM_INLINE Ints add_weighted(Ints total, Words bytes, const int8_t* weights) {
  return add_quads(total, as<Words>(splat(load<int32_t>(weights))), bytes);
}

}  // namespace tandem::cpu
