#pragma once

// Dot products for x86 without VNNI: vpmaddubsw sums pairs of products, and vpmaddwd pairs of
// those. The header that includes this one first defines the operations on bytes and pairs.

namespace tandem::cpu {

// vpmaddubsw would saturate on offset 8-bit codes, so those codes stay signed and their sign moves
// to the activation.
template <int Bits>
inline constexpr bool kSignedCodes = Bits == 8;

// On Zen, vpsignb competes with the multiplies for an execution unit. Flipping the activation's
// bits does not. That is off by one for each negative code, but the error does not depend on the
// activation.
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
  // This many vpmaddubsw results are sure to fit in an int16 lane.
  static constexpr int kHeadroom = Bits == 8 ? 1 : 128 >> Bits;
  static constexpr int kRun = kHeadroom < Steps ? kHeadroom : Steps;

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
    // The empty asm statements keep the sums in order. If the compiler regroups them, they no
    // longer fit the registers.
    if constexpr (Step % kRun == kRun - 1) {
      total += add_pairs(pairs);
      asm("" : "+v"(total));
    } else {
      asm("" : "+v"(pairs));
    }
  }
};

inline constexpr bool kDotSumsPairs = true;

#define TANDEM_HAS_PAIR_SUMS

// Adds the products of `Steps` steps in 16 bits, which may wrap on the way if the sums fit in the
// end. `start` has each lane's two first sums, and pairs(step) calls multiply_pairs().
template <int Steps>
TANDEM_INLINE Ints sum_run(Words start, const auto& pairs) {
  using Wrapping = uint16_t __attribute__((vector_size(TANDEM_VECTOR_BYTES)));
  auto sums = as<Wrapping>(start);
#pragma GCC unroll 8
  for (int step = 0; step < Steps; ++step) sums += as<Wrapping>(pairs(step));
  return add_pairs(as<Shorts>(sums));
}

TANDEM_INLINE Ints add_weighted(Ints total, Words bytes, const int8_t* weights) {
  total += add_pairs(multiply_pairs(as<Words>(splat(load<int32_t>(weights))), bytes));
  asm("" : "+v"(total));
  return total;
}

}  // namespace tandem::cpu
