#pragma once

// The float microkernel behind float matmuls, attention scores and attention outputs.

#include "layout.h"

namespace tandem::cpu {

// Rows of 32 values of a float type. Reading row k fetches the memory `ahead` bytes on.
template <tandem_type Type>
struct FloatPanel {
  static constexpr int kValueBytes = Type == TANDEM_F32 ? 4 : 2;
  static constexpr int kRowBytes = kBlock * kValueBytes;

  const std::byte* data;
  int64_t ahead;

  TANDEM_INLINE void fetch(int64_t k) const {
    for (int at = 0; at < kRowBytes; at += kCacheLine) prefetch(data, k * kRowBytes + at + ahead);
  }

  [[nodiscard]] TANDEM_INLINE Floats at(int64_t k, int vector) const {
    const std::byte* from = data + k * kRowBytes + vector * kLanes * kValueBytes;
    if constexpr (Type == TANDEM_F32) return load<Floats>(from);
    if constexpr (Type == TANDEM_F16) return load_f16(from);
    return as<Floats>(load_u16(from) << 16);
  }
};

// Row r of a matrix starts at data + r * stride.
template <class Value>
struct Strided {
  Value* data;
  int64_t stride;

  [[nodiscard]] TANDEM_INLINE Value* row(int64_t r) const { return data + r * stride; }
  [[nodiscard]] TANDEM_INLINE Strided from(int64_t r, int64_t column = 0) const {
    return {row(r) + column, stride};
  }
};

// How a range of products joins the sums. Either way they are taken in ascending order, by fused
// multiply-adds.
enum class Join : uint8_t {
  one_by_one,  // Cutting the range into pieces changes no bit.
  as_subtotal  // They are summed from zero first, which keeps a long sum's error small.
};

template <Join How, int Rows, class Panel>
void accumulate_tile(Panel panel, int64_t begin, int64_t end, Strided<const float> a,
                     Strided<float> sums) {
  Floats tile[Rows][kBlockVectors];
  const auto each = [](const auto& body) TANDEM_INLINED {
    unroll<Rows>([&](auto r) TANDEM_INLINED {
      unroll<kBlockVectors>([&](auto v) TANDEM_INLINED { body(r, v); });
    });
  };
  each([&](int r, int v) TANDEM_INLINED {
    tile[r][v] = How == Join::one_by_one ? load<Floats>(sums.row(r) + v * kLanes) : Floats{};
  });
  for (int64_t k = begin; k < end; ++k) {
    panel.fetch(k);
    unroll<kBlockVectors>([&](auto v) TANDEM_INLINED {
      const Floats column = panel.at(k, v);
      unroll<Rows>(
          [&](auto r) TANDEM_INLINED { tile[r][v] = fma(column, splat(a.row(r)[k]), tile[r][v]); });
    });
  }
  each([&](int r, int v) TANDEM_INLINED {
    float* sum = sums.row(r) + v * kLanes;
    store(sum, How == Join::one_by_one ? tile[r][v] : load<Floats>(sum) + tile[r][v]);
  });
}

// sums[r][c] += a[r][k] * panel[k][c] for k from `begin` up to `end`.
template <Join How, int Rows = kFloatRows, class Panel>
TANDEM_INLINE void accumulate(Panel panel, int64_t begin, int64_t end, Strided<const float> a,
                              Strided<float> sums, int rows) {
  int r = 0;
  for (; r + Rows <= rows; r += Rows) {
    accumulate_tile<How, Rows>(panel, begin, end, a.from(r), sums.from(r));
  }
  if constexpr (Rows > 1) {
    if (r < rows) accumulate<How, Rows - 1>(panel, begin, end, a.from(r), sums.from(r), rows - r);
  }
}

}  // namespace tandem::cpu
