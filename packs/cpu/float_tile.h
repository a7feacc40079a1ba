#pragma once

// The float microkernel behind float matmuls, attention scores and attention outputs.

#include "layout.h"

namespace tandem::cpu {

// A panel is rows of 32 values of a float type. Reading a row prefetches `ahead` bytes further on.
template <tandem_type Type>
struct FloatPanel {
  static constexpr int kValueBytes = Type == TANDEM_F32 ? 4 : 2;
  static constexpr int kRowBytes = kBlock * kValueBytes;

  const std::byte* data;
  int64_t ahead;

  // A weight of this type is one such panel for each 32 of its rows.
  static int64_t tile_bytes(const tandem_weight& weight) {
    return padded(weight.columns) * kRowBytes;
  }
  static std::byte* tile_of(const tandem_weight& weight, int64_t tile) {
    return static_cast<std::byte*>(weight.data) + tile * tile_bytes(weight);
  }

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

// The rows [begin, end) of a panel. walk() visits each row with the column of its factors.
template <class Panel>
struct PanelRows {
  Panel panel;
  int64_t begin;
  int64_t end;

  TANDEM_INLINE void walk(const auto& visit) const {
    for (int64_t k = begin; k < end; ++k) visit(panel, k, k);
  }
};

// Row r of a matrix starts at data + r * stride. A compile-time stride saves a register for each
// row of a tall tile.
template <class Value, class Stride = int64_t>
struct Strided {
  Value* data;
  Stride stride;

  [[nodiscard]] TANDEM_INLINE Value* row(int64_t r) const { return data + r * stride; }
  [[nodiscard]] TANDEM_INLINE Strided from(int64_t r, int64_t column = 0) const {
    return {row(r) + column, stride};
  }
};

template <int64_t Value>
using Constant = std::integral_constant<int64_t, Value>;

// How a range of products is added to the sums. The products are always taken in ascending order,
// by fused multiply-adds.
enum class Join : uint8_t {
  from_zero,   // The products replace the sums.
  one_by_one,  // Each is added in turn, so splitting the range changes no bit.
  as_subtotal  // They are summed from zero first, which keeps a long sum's error small.
};

// A tile of few rows takes all 32 channels at once, to keep enough independent sums in flight.
template <int Rows>
inline constexpr int kTileVectors =
    Rows * kBlockVectors <= kFloatRows * kFloatVectors ? kBlockVectors : kFloatVectors;

template <Join How, int Rows, class Source, class Factors, class Sums>
void accumulate_tile(Source source, Factors a, Sums sums) {
  constexpr int kVectors = kTileVectors<Rows>;
  const auto each = [](const auto& body) TANDEM_INLINED {
    unroll<Rows>([&](auto r) TANDEM_INLINED {
      unroll<kVectors>([&](auto v) TANDEM_INLINED { body(r, v); });
    });
  };
#pragma GCC unroll 1
  for (int first = 0; first < kBlockVectors; first += kVectors) {
    const auto sum = [&](int r, int v)
                         TANDEM_INLINED { return sums.row(r) + (first + v) * kLanes; };
    Floats tile[Rows][kVectors];
    each([&](int r, int v) TANDEM_INLINED {
      tile[r][v] = How == Join::one_by_one ? load<Floats>(sum(r, v)) : Floats{};
    });
    source.walk([&](const auto& panel, int64_t k, int64_t column) TANDEM_INLINED {
      panel.fetch(k);
      Floats columns[kVectors];
      unroll<kVectors>([&](auto v) TANDEM_INLINED { columns[v] = panel.at(k, first + v); });
      each([&](int r, int v) TANDEM_INLINED {
        tile[r][v] = fma(columns[v], broadcast(a.row(r) + column), tile[r][v]);
      });
    });
    each([&](int r, int v) TANDEM_INLINED {
      store(sum(r, v),
            How == Join::as_subtotal ? load<Floats>(sum(r, v)) + tile[r][v] : tile[r][v]);
    });
  }
}

// sums[r][c] += a[r][k] * panel[k][c] for each row k of the source.
template <Join How, int Rows = kFloatRows, class Source, class Factors, class Sums>
TANDEM_INLINE void accumulate(Source source, Factors a, Sums sums, int rows) {
  int r = 0;
  for (; r + Rows <= rows; r += Rows) {
    accumulate_tile<How, Rows>(source, a.from(r), sums.from(r));
  }
  if constexpr (Rows > 1) {
    constexpr int kFewer = Rows > 4 ? (Rows - 1) / 2 * 2 : Rows - 1;
    if (r < rows) accumulate<How, kFewer>(source, a.from(r), sums.from(r), rows - r);
  }
}

}  // namespace tandem::cpu
