#pragma once

// AVX-512 F, BW and VNNI. isa/portable.h describes the interface.

#ifdef TANDEM_INTRINSICS_HEADER  // The tests run this header on an emulation.
#include TANDEM_INTRINSICS_HEADER
#else
#include <immintrin.h>
#endif

#define TANDEM_VECTOR_BYTES 64
#include "isa/vector_types.h"

namespace tandem::cpu {

inline constexpr int kVectorRegisters = 32;
inline constexpr int kIntVectors = 2;
inline constexpr int kIntRows = 4;
inline constexpr int kFloatRows = 12;
inline constexpr int kFloatVectors = 2;

// GCC 12 warns about its own unmasked intrinsics; with this mask they compile to the same code.
inline constexpr uint16_t kAllLanes = 0xFFFF;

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

TANDEM_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

TANDEM_INLINE Bytes look_up(const uint8_t* table, Bytes indices) {
  const __m512i repeated = _mm512_maskz_broadcast_i32x4(kAllLanes, load<__m128i>(table));
  return as<Bytes>(_mm512_shuffle_epi8(repeated, as<__m512i>(indices)));
}

TANDEM_INLINE Ints load_i8(const void* from) {
  return as<Ints>(_mm512_maskz_cvtepi8_epi32(kAllLanes, load<__m128i>(from)));
}

TANDEM_INLINE void store_i8(int8_t* to, Ints values) {
  store(to, _mm512_maskz_cvtsepi32_epi8(kAllLanes, as<__m512i>(values)));
}

TANDEM_INLINE Words load_u16(const void* from) {
  return as<Words>(_mm512_maskz_cvtepu16_epi32(kAllLanes, load<__m256i>(from)));
}

TANDEM_INLINE Floats load_f16(const void* from) {
  return _mm512_maskz_cvtph_ps(kAllLanes, load<__m256i>(from));
}

TANDEM_INLINE void store_f16(uint16_t* to, Floats values) {
  store(to, _mm512_maskz_cvtps_ph(kAllLanes, values, _MM_FROUND_TO_NEAREST_INT));
}

}  // namespace tandem::cpu
