#pragma once

// Dot products for x86 without VNNI: vpmaddubsw sums pairs of products, and vpmaddwd pairs of
// those. The header that includes this one first defines the operations on bytes and pairs.

namespace tandem::cpu {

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
    return SplitCodes{byte_magnitudes(codes), negative_bytes(codes)};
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
    const auto values = as<Words>(splat(load<int32_t>(x + 4 * Step)));
    if constexpr (Bits == 8) {
      add_products<Step>(byte_magnitudes(codes), times_byte_signs(values, codes));
    } else {
      add_products<Step>(codes, values);
    }
  }

  template <int Step>
  TANDEM_INLINE void add(const SplitCodes& codes, const int8_t* x) {
    const auto values = as<Words>(splat(load<int32_t>(x + 4 * Step)));
    add_products<Step>(codes.magnitudes, values ^ codes.negative);
  }

  template <int Step>
  TANDEM_INLINE void add_products(Words unsigned_bytes, Words signed_bytes) {
    const Shorts products = multiply_pairs(unsigned_bytes, signed_bytes);
    pairs = Step % kRun == 0 ? products : pairs + products;
    // The empty statements keep the sums in order. Regrouped, they no longer fit the registers.
    if constexpr (Step % kRun == kRun - 1) {
      total += add_pairs(pairs);
      asm("" : "+v"(total));
    } else {
      asm("" : "+v"(pairs));
    }
  }
};

}  // namespace tandem::cpu
