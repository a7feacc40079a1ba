#include "rotation.h"

#include <array>

namespace tandem::cpu {
namespace {

// The signs, with the division that keeps a block's length.
template <int Size>
alignas(64) constexpr std::array<float, Size> kRotationFactors = [] {
  const float factor = Size == kRotatedBlock ? 0.125F : 0.176776695F;
  std::array<float, Size> factors{};
  for (int i = 0; i < Size; ++i)
    factors[i] = (TANDEM_ROTATION_SIGNS >> i & 1) != 0 ? -factor : factor;
  return factors;
}();

template <int Vectors>
TANDEM_INLINE void walsh_hadamard(Floats (&block)[Vectors]) {
  unroll<std::countr_zero(unsigned{Vectors * kLanes})>([&](auto round) TANDEM_INLINED {
    constexpr int kApart = 1 << decltype(round)::value;
#pragma GCC unroll 16
    for (int v = 0; v < Vectors; ++v) {
      if constexpr (kApart < kLanes) {
        const auto signs =
            by_lane<Floats>([](int lane) { return (lane & kApart) != 0 ? -1.0F : 1.0F; });
        block[v] = fma(block[v], signs, exchanged<kApart>(block[v]));
      } else if ((v & (kApart / kLanes)) == 0) {
        Floats& other = block[v + kApart / kLanes];
        const Floats difference = block[v] - other;
        block[v] += other;
        other = difference;
      }
    }
  });
}

template <int Size, bool Back>
TANDEM_INLINE void rotate_block(const float* first_half, const float* second_half, float* out) {
  constexpr int kVectors = Size / kLanes;
  const auto factors = [](int v) TANDEM_INLINED {
    return load<Floats>(kRotationFactors<Size>.data() + v * kLanes);
  };
  Floats block[kVectors];
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) {
    block[v] =
        load<Floats>((v < kVectors / 2 ? first_half : second_half) + v % (kVectors / 2) * kLanes);
    if (!Back) block[v] *= factors(v);
  }
  walsh_hadamard(block);
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v)
    store(out + v * kLanes, Back ? block[v] * factors(v) : block[v]);
}

template <bool Back>
void rotate_all(float* values, int64_t count) {
  for (; count >= kRotatedBlock; count -= kRotatedBlock, values += kRotatedBlock) {
    rotate_block<kRotatedBlock, Back>(values, values + kBlock, values);
  }
  if (count > 0) rotate_block<kBlock, Back>(values, values + kBlock / 2, values);
}

}  // namespace

void rotate_blocks(float* values, int64_t count) { rotate_all<false>(values, count); }
void unrotate_blocks(float* values, int64_t count) { rotate_all<true>(values, count); }

// Magnitudes are compared as integers, where NaN is the largest.
float largest_magnitude(const float* values, int64_t count, Pairs pairs) {
  const auto magnitude = [](Floats x) TANDEM_INLINED { return as<Ints>(x) & 0x7FFFFFFF; };
  Ints largest{};
  for (int64_t at = 0; at < count; at += kLanes) {
    const auto x = load<Floats>(values + at);
    Ints size = magnitude(x);
    if (pairs == Pairs::limited) size = kLarger(size, magnitude(x + exchanged<1>(x)));
    largest = kLarger(largest, size);
  }
  return as<Floats>(across_lanes(largest, kLarger))[0];
}

int32_t round_to_bytes(const float* values, int64_t count, float factor, int8_t* out) {
  Ints sums{};
  for (int64_t at = 0; at < count; at += kBlock) {
    Ints codes[kBlockVectors];
    for (int v = 0; v < kBlockVectors; ++v) {
      // With no factor, the values may be NaN.
      codes[v] =
          factor > 0 ? round_to_int(load<Floats>(values + at + v * kLanes) * factor) : Ints{};
      sums += codes[v];
    }
    store_block_i8(out + at, codes);
  }
  return across_lanes(sums, kPlus)[0];
}

Rounded quantize(const float* values, int64_t count, Pairs pairs, int8_t* out, float least) {
  const float largest = std::max(largest_magnitude(values, count, pairs), least);
  const float factor = largest > 1e-30F ? 127.0F / largest : 0.0F;
  return {largest / 127.0F, round_to_bytes(values, count, factor, out)};
}

[[gnu::flatten]] void quantize_rotated(const float* first_half, const float* second_half,
                                       tandem_rotated_block& out) {
  alignas(64) float values[kRotatedBlock];
  rotate_block<kRotatedBlock, false>(first_half, second_half, values);
  const auto [scale, sum] = quantize(values, kRotatedBlock, Pairs::limited, out.q);
  out.scale = scale;
  out.negated_sum = -sum;
  out.zeros[0] = out.zeros[1] = 0;
}

}  // namespace tandem::cpu
