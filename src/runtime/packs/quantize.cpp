#include "runtime/packs/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/float16.h"
#include "tandem/kernel_pack.h"

namespace tandem {
namespace {

// Every CPU has vectors of four floats. Spelling them out fixes the order of each sum, and with it
// the weights' bits.
using Quad = float __attribute__((vector_size(16)));

// Adding this leaves a small float's nearest integer in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;

template <int Size>
struct FloatBlock {
  static constexpr int kQuads = Size / 4;

  Quad quads[kQuads];

  // See TANDEM_ROTATION_SIGNS.
  void rotate() {
    static_assert(Size == TANDEM_ROTATED_BLOCK);
#pragma GCC unroll 16
    for (int i = 0; i < kQuads; ++i) {
      const auto factor = [&](int lane) {
        return (TANDEM_ROTATION_SIGNS >> (4 * i + lane) & 1) != 0 ? -0.125F : 0.125F;
      };
      Quad x = quads[i] * Quad{factor(0), factor(1), factor(2), factor(3)};
      x = x * Quad{1, -1, 1, -1} + __builtin_shufflevector(x, x, 1, 0, 3, 2);
      quads[i] = x * Quad{1, 1, -1, -1} + __builtin_shufflevector(x, x, 2, 3, 0, 1);
    }
#pragma GCC unroll 4
    for (int apart = 1; apart < kQuads; apart *= 2) {
#pragma GCC unroll 16
      for (int i = 0; i < kQuads; ++i) {
        if ((i & apart) != 0) continue;
        const Quad difference = quads[i] - quads[i + apart];
        quads[i] += quads[i + apart];
        quads[i + apart] = difference;
      }
    }
  }

  // Returns the value of the largest magnitude, or NaN if any value is not finite.
  [[nodiscard]] float extreme() const {
    Quad lowest{};
    Quad highest{};
    Quad sum{};
    for (const Quad& x : quads) {
      lowest = x < lowest ? x : lowest;
      highest = x > highest ? x : highest;
      sum += x;
    }
    const float low = std::min({lowest[0], lowest[1], lowest[2], lowest[3]});
    const float high = std::max({highest[0], highest[1], highest[2], highest[3]});
    return (high >= -low ? high : low) + total(sum) * 0;
  }

  static float total(Quad x) { return (x[0] + x[2]) + (x[1] + x[3]); }

  // Returns the levels of one quad, each plus kRounder.
  [[nodiscard]] Quad levels(int i, float inverse, float zero_point) const {
    const Quad lowest = Quad{} - zero_point;
    const Quad highest = Quad{} + (zero_point - 1);
    Quad x = quads[i] * inverse;
    x = x > lowest ? x : lowest;
    return (x < highest ? x : highest) + kRounder;
  }

  // The levels run from -zero_point, so each trial maps the extreme value to that level or a little
  // past it. Its scale is then fitted to the levels that it gave.
  [[nodiscard]] float least_error_scale(float zero_point) const {
    const float peak = extreme();
    float best_scale = peak / -zero_point;
    float best_fit = 0;
    for (const float past : {0.0F, 0.5F, 1.0F}) {
      const float inverse = -(zero_point + past) / peak;
      Quad products{};
      Quad squares{};
      for (int i = 0; i < kQuads; ++i) {
        const Quad level = levels(i, inverse, zero_point) - kRounder;
        products += level * quads[i];
        squares += level * level;
      }
      const float scale = total(products) / total(squares);
      const float fit = scale * total(products);  // The squared error is a constant less this.
      if (!(fit > best_fit)) continue;
      best_fit = fit;
      best_scale = scale;
    }
    return best_scale + peak * 0;
  }

  // Rounds against the scale as it will be stored, which is an f16, and returns that.
  uint16_t round(float scale, int zero_point, uint8_t* codes) const {
    const uint16_t stored = float_to_f16(scale);
    const float step = f16_to_float(stored);
    const float inverse = step != 0 ? 1 / step : 0;
    alignas(Quad) int32_t words[Size];
    for (int i = 0; i < kQuads; ++i) {
      const Quad rounded = levels(i, inverse, static_cast<float>(zero_point));
      std::memcpy(words + 4 * i, &rounded, sizeof rounded);
    }
    for (int i = 0; i < Size; ++i) codes[i] = static_cast<uint8_t>(words[i] + zero_point);
    return stored;
  }
};

template <int Size>
void quantize_blocks(std::span<const float> row, const IntCoding& coding, const IntRow& out) {
  for (size_t index = 0; index < row.size() / Size; ++index) {
    FloatBlock<Size> block;
    std::memcpy(block.quads, row.data() + index * Size, sizeof block.quads);
    if constexpr (Size == TANDEM_ROTATED_BLOCK) block.rotate();
    const float scale = coding.bits == 8
                            ? std::abs(block.extreme()) / 127
                            : block.least_error_scale(static_cast<float>(coding.zero_point));
    out.scales[index] = block.round(scale, coding.zero_point, out.codes + index * Size);
  }
}

}  // namespace

void quantize_row(std::span<const float> row, DType target, const IntRow& out) {
  const IntCoding coding = int_coding(target);
  if (coding.rotated) {
    quantize_blocks<TANDEM_ROTATED_BLOCK>(row, coding, out);
  } else {
    quantize_blocks<TANDEM_BLOCK>(row, coding, out);
  }
}

void rotate_row(std::span<float> row) {
  FloatBlock<TANDEM_ROTATED_BLOCK> block;
  for (; row.size() >= TANDEM_ROTATED_BLOCK; row = row.subspan(TANDEM_ROTATED_BLOCK)) {
    std::memcpy(block.quads, row.data(), sizeof block.quads);
    block.rotate();
    std::memcpy(row.data(), block.quads, sizeof block.quads);
  }
}

}  // namespace tandem
