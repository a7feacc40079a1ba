#pragma once

// Arithmetic that gives the same bits at every vector width.

#include <utility>

#include TANDEM_ISA_HEADER
#include "tandem/kernel_pack.h"

// This marks lambdas, which must be inlined for a tile to stay in registers.
#define TANDEM_INLINED __attribute__((always_inline))

namespace tandem::cpu {

inline constexpr int kBlock = TANDEM_BLOCK;
inline constexpr int kBlockVectors = kBlock / kLanes;
inline constexpr float kInfinity = __builtin_inff();

constexpr int64_t ceil_div(int64_t count, int64_t step) { return (count + step - 1) / step; }
constexpr int64_t padded(int64_t width) { return ceil_div(width, kBlock) * kBlock; }

// Calls body(i) for i from 0 to Count - 1, each i a compile-time constant.
template <int Count, class Body>
TANDEM_INLINE void unroll(const Body& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) TANDEM_INLINED {
    (body(std::integral_constant<int, I>{}), ...);
  }(std::make_integer_sequence<int, Count>{});
}

// These are lambdas so that they take scalars and vectors of any width.
inline constexpr auto kPlus = [](auto a, auto b) TANDEM_INLINED { return a + b; };
inline constexpr auto kLarger = [](auto a, auto b) TANDEM_INLINED { return a > b ? a : b; };
inline constexpr auto kSmaller = [](auto a, auto b) TANDEM_INLINED { return a < b ? a : b; };

// Reductions along a row keep 16 partial results whatever the vector width: value i goes to
// partial i % 16.
inline constexpr int kPartials = 16;
inline constexpr int kPartialVectors = kPartials / kLanes;

// Combines 16 partials in one fixed tree.
template <class Vector, class Combine>
TANDEM_INLINE auto reduce(const Vector* partials, Combine combine) {
  using FloatQuad = float __attribute__((vector_size(16)));
  using IntQuad = int32_t __attribute__((vector_size(16)));
  using Quad = std::conditional_t<std::is_same_v<Vector, Floats>, FloatQuad, IntQuad>;
  Quad quads[4];
  std::memcpy(quads, partials, sizeof quads);
  const Quad quad = combine(combine(quads[0], quads[2]), combine(quads[1], quads[3]));
  return combine(combine(quad[0], quad[2]), combine(quad[1], quad[3]));
}

// Returns the vector whose lane i is lane i ^ Apart of `values`.
template <int Apart, class Vector>
TANDEM_INLINE Vector exchanged(Vector values) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) TANDEM_INLINED {
    return __builtin_shufflevector(values, values, (Lane ^ Apart)...);
  }(std::make_integer_sequence<int, kLanes>{});
}

// Combines a vector's lanes, and gives the result in each. The order depends on the vector's
// width, so `combine` must be exact.
template <class Vector, class Combine>
TANDEM_INLINE Vector across_lanes(Vector values, Combine combine) {
  unroll<std::countr_zero(unsigned{kLanes})>([&](auto round) TANDEM_INLINED {
    values = combine(values, exchanged<1 << decltype(round)::value>(values));
  });
  return values;
}

// Returns lane(i) in each lane i.
template <class Vector>
TANDEM_INLINE Vector by_lane(const auto& lane) {
  return [&]<int... Lane>(std::integer_sequence<int, Lane...>) TANDEM_INLINED {
    return Vector{lane(Lane)...};
  }(std::make_integer_sequence<int, kLanes>{});
}

TANDEM_INLINE Floats to_float(Ints values) { return __builtin_convertvector(values, Floats); }

// Adding this leaves a small float's nearest integer in the low bits of the sum.
inline constexpr float kRounder = 0x1.8p23F;

TANDEM_INLINE Ints round_to_int(Floats values) {
  return as<Ints>(as<Words>(values + kRounder) - std::bit_cast<uint32_t>(kRounder));
}

// The result is within 2 units in the last place. It is exactly 0 below -87 and 1 at 0, and NaN
// stays NaN.
TANDEM_INLINE Floats exp(Floats x) {
  const Floats bounded = x > 88.0F ? splat(88.0F) : x;
  const Floats shifted = fma(bounded, splat(1.44269504F), splat(kRounder));
  const Floats n = shifted - kRounder;
  const Floats r = fma(n, splat(-1.42860677e-6F), fma(n, splat(-0.693145752F), bounded));
  Floats series = fma(splat(1.0F / 5040), r, splat(1.0F / 720));
  series = fma(series, r, splat(1.0F / 120));
  series = fma(series, r, splat(1.0F / 24));
  series = fma(series, r, splat(1.0F / 6));
  series = fma(series, r, splat(0.5F));
  series = fma(series, r, splat(1.0F));
  series = fma(series, r, splat(1.0F));
  const auto power = as<Floats>((as<Words>(shifted) + 127) << 23);
  return x < -87.0F ? Floats{} : series * power;
}

// The standard normal distribution function, within 2e-7: Abramowitz and Stegun, 7.1.26.
TANDEM_INLINE Floats normal_share_below(Floats x) {
  const Floats t = 1.0F / fma(kLarger(x, -x), splat(0.231641888F), splat(1.0F));
  Floats series = fma(splat(0.530702714F), t, splat(-0.726576013F));
  series = fma(series, t, splat(0.710706871F));
  series = fma(series, t, splat(-0.142248368F));
  series = fma(series, t, splat(0.127414796F));
  const Floats tail = series * t * exp(x * x * -0.5F);
  return x < 0.0F ? tail : 1.0F - tail;
}

// log(1 + e^x). The logarithm is the series of 2 artanh(z), with z at most 1/3.
TANDEM_INLINE Floats softplus(Floats x) {
  const Floats small = exp(-kLarger(x, -x));
  const Floats z = small / (small + 2.0F);
  Floats series{};
  unroll<8>([&](auto i)
                TANDEM_INLINED { series = fma(series, z * z, splat(2.0F / (15 - 2 * i))); });
  return fma(series, z, kLarger(Floats{}, x));
}

// The result is within 2e-7.
TANDEM_INLINE Floats tanh(Floats x) {
  const Floats small = exp(kLarger(x, -x) * -2.0F);
  const Floats size = (1.0F - small) / (1.0F + small);
  return x < 0.0F ? -size : size;
}

TANDEM_INLINE Floats activate(uint32_t activation, Floats x) {
  if (activation == TANDEM_IDENTITY) return x;
  if (activation == TANDEM_SIGMOID) return 1.0F / (exp(-x) + 1.0F);
  if (activation == TANDEM_RELU) return x < 0.0F ? Floats{} : x;
  if (activation == TANDEM_RELU_SQUARED) return x < 0.0F ? Floats{} : x * x;
  if (activation == TANDEM_SOFTPLUS) return softplus(x);
  if (activation == TANDEM_GELU_ERF) return x * normal_share_below(x);
  Floats argument = x;
  if (activation == TANDEM_GELU_QUICK) argument *= 1.702F;
  // 0.5 (1 + tanh u) is the sigmoid of 2u.
  if (activation == TANDEM_GELU_TANH) {
    argument *= fma(x * x, splat(0.0713548163F), splat(1.59576912F));
  }
  return x / (exp(-argument) + 1.0F);
}

// Joins a gate and an up, as TANDEM_CAPPED defines for experts.
TANDEM_INLINE Floats capped_gate(uint32_t activation, Floats gate, Floats up, Floats cap) {
  return activate(activation, kSmaller(cap, gate)) * (kSmaller(cap, kLarger(-cap, up)) + 1.0F);
}

// Quantises 32 values to [-127, 127].
TANDEM_INLINE void quantize_block(const float* values, tandem_q8_block& out) {
  // Magnitudes are compared as integers, where NaN is the largest. A NaN then reaches the scale,
  // and is not hidden.
  Ints magnitudes[kPartialVectors];
  for (int v = 0; v < kPartialVectors; ++v) {
    magnitudes[v] = kLarger(load<Ints>(values + v * kLanes) & 0x7FFFFFFF,
                            load<Ints>(values + kPartials + v * kLanes) & 0x7FFFFFFF);
  }
  const auto largest = std::bit_cast<float>(reduce(magnitudes, kLarger));
  const float inverse = largest > 1e-30F ? 127.0F / largest : 0.0F;
  out.scale = largest / 127.0F;
  for (int half = 0; half < 2; ++half) {
    Ints codes[kPartialVectors];
    for (int v = 0; v < kPartialVectors; ++v) {
      const int at = half * kPartials + v * kLanes;
      const Floats scaled = load<Floats>(values + at) * inverse;
      codes[v] = largest < kInfinity ? round_to_int(scaled) : Ints{};
      store_i8(out.q + at, codes[v]);
    }
    out.negated_half_sums[half] = -reduce(codes, kPlus);
  }
  out.negated_sum = out.negated_half_sums[0] + out.negated_half_sums[1];
}

}  // namespace tandem::cpu
