#pragma once

// AVX2 with FMA and F16C. isa/portable.h describes the interface.

#include <immintrin.h>

#define TANDEM_VECTOR_BYTES 32
#include "isa/vector_types.h"

namespace tandem::cpu {

inline constexpr int kVectorRegisters = 16;
inline constexpr int kIntVectors = 2;
inline constexpr int kIntRows = 4;
inline constexpr int kFloatRows = 6;
inline constexpr int kFloatVectors = 2;

// vpmaddubsw would saturate on offset 8-bit codes, so those move their sign to the activation.
template <int Bits>
inline constexpr bool kSignedCodes = Bits == 8;

// On Zen, vpsignb takes turns with the multiplies. Flipping the activation's bits needs no such
// unit, and is off by one for each negative code, whatever the activation.
struct SplitCodes {
  Words magnitudes;
  Words negative;
};

template <int Bits>
TANDEM_INLINE auto for_many_rows(Words codes) {
  if constexpr (Bits == 8) {
    const auto bytes = as<__m256i>(codes);
    return SplitCodes{as<Words>(_mm256_abs_epi8(bytes)),
                      as<Words>(_mm256_cmpgt_epi8(__m256i{}, bytes))};
  } else {
    return codes;
  }
}

template <int Bits, int Steps>
struct Dot {
  // How many vpmaddubsw results an int16 lane is sure to hold.
  static constexpr int kRoom = Bits <= 4 ? 8 : Bits == 5 ? 4 : Bits == 6 ? 2 : 1;
  static constexpr int kRun = kRoom < Steps ? kRoom : Steps;

  Ints total;
  Shorts pairs;

  template <int Step>
  TANDEM_INLINE void add(Words codes, const int8_t* x) {
    const auto weights = as<__m256i>(codes);
    const auto values = as<__m256i>(splat(load<int32_t>(x + 4 * Step)));
    if constexpr (Bits == 8) {
      add_products<Step>(_mm256_abs_epi8(weights), _mm256_sign_epi8(values, weights));
    } else {
      add_products<Step>(weights, values);
    }
  }

  template <int Step>
  TANDEM_INLINE void add(const SplitCodes& codes, const int8_t* x) {
    const auto values = as<Words>(splat(load<int32_t>(x + 4 * Step)));
    add_products<Step>(as<__m256i>(codes.magnitudes), as<__m256i>(values ^ codes.negative));
  }

  template <int Step>
  TANDEM_INLINE void add_products(__m256i unsigned_bytes, __m256i signed_bytes) {
    const auto products = as<Shorts>(_mm256_maddubs_epi16(unsigned_bytes, signed_bytes));
    pairs = Step % kRun == 0 ? products : pairs + products;
    // The empty statements keep the sums in order. Regrouped, they no longer fit the registers.
    if constexpr (Step % kRun == kRun - 1) {
      total += as<Ints>(_mm256_madd_epi16(as<__m256i>(pairs), _mm256_set1_epi16(1)));
      asm("" : "+x"(total));
    } else {
      asm("" : "+x"(pairs));
    }
  }
};

TANDEM_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

TANDEM_INLINE Bytes look_up(const uint8_t* table, Bytes indices) {
  const __m256i repeated = _mm256_broadcastsi128_si256(load<__m128i>(table));
  return as<Bytes>(_mm256_shuffle_epi8(repeated, as<__m256i>(indices)));
}

TANDEM_INLINE Ints load_i8(const void* from) {
  return as<Ints>(_mm256_cvtepi8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(from))));
}

TANDEM_INLINE void store_i8(int8_t* to, Ints values) {
  const auto wide = as<__m256i>(values);
  const __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
  store(to, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
}

TANDEM_INLINE Words load_u16(const void* from) {
  return as<Words>(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}

TANDEM_INLINE Floats load_f16(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }

TANDEM_INLINE void store_f16(uint16_t* to, Floats values) {
  store(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

}  // namespace tandem::cpu
