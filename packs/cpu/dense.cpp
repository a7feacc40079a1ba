#include "dense.h"

#include "float_tile.h"

namespace tandem::cpu {
namespace {

// A block of b stays in the L2 cache, while strips of a pass through L1.
constexpr int64_t kDepth = 256;
constexpr int64_t kColumns = 384;
constexpr int64_t kStripStride = kDepth + 16;
static_assert((kDepth * kColumns + kFloatRows * kStripStride) * sizeof(float) <=
              TANDEM_PRODUCT_SCRATCH);

// Probabilities below this power of e become zero, because their products would be subnormal, and
// slow.
constexpr float kLowestExponent = -40;

struct BlockPanel {
  const float* data;

  TANDEM_INLINE void fetch(int64_t k) const {
    for (int at = 0; at < kBlock; at += kCacheLine / sizeof(float)) {
      __builtin_prefetch(data + (k + 8) * kBlock + at);
    }
  }
  [[nodiscard]] TANDEM_INLINE Floats at(int64_t k, int vector) const {
    return load<Floats>(data + k * kBlock + vector * kLanes);
  }
};

TANDEM_INLINE void transpose_four(Strided<const float> from, Strided<float> to, float scale) {
  using Quad = float __attribute__((vector_size(16)));
  Quad pairs[4];
  for (int i = 0; i < 4; i += 2) {
    const Quad first = load<Quad>(from.row(i)) * scale;
    const Quad second = load<Quad>(from.row(i + 1)) * scale;
    pairs[i] = __builtin_shufflevector(first, second, 0, 4, 1, 5);
    pairs[i + 1] = __builtin_shufflevector(first, second, 2, 6, 3, 7);
  }
  for (int i = 0; i < 2; ++i) {
    store(to.row(2 * i), __builtin_shufflevector(pairs[i], pairs[i + 2], 0, 1, 4, 5));
    store(to.row(2 * i + 1), __builtin_shufflevector(pairs[i], pairs[i + 2], 2, 3, 6, 7));
  }
}

// to[r][c] = scale * from[r * strides[0] + c * strides[1]]
TANDEM_INLINE void gather(const float* from, const int64_t* strides, int64_t rows, int64_t columns,
                          float scale, Strided<float> to) {
  if (strides[1] == 1) {
    for (int64_t r = 0; r < rows; ++r) {
      const float* source = from + r * strides[0];
      int64_t c = 0;
      for (; c + kLanes <= columns; c += kLanes) {
        store(to.row(r) + c, load<Floats>(source + c) * scale);
      }
      for (; c < columns; ++c) to.row(r)[c] = source[c] * scale;
    }
    return;
  }
  const Strided<const float> turned{from, strides[1]};
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  for (int64_t c = 0; c < whole_columns; c += 4) {
    for (int64_t r = 0; r < whole_rows; r += 4) {
      transpose_four(turned.from(c, r), to.from(r, c), scale);
    }
  }
  for (int64_t c = whole_rows == rows ? whole_columns : 0; c < columns; ++c) {
    for (int64_t r = c < whole_columns ? whole_rows : 0; r < rows; ++r) {
      to.row(r)[c] = turned.row(c)[r] * scale;
    }
  }
}

// Multiplies one strip of a by one panel of b. Only the panel's first `columns` columns are valid.
void multiply_tile(const float* strip, const float* panel, int64_t depth, int rows, int64_t columns,
                   bool adds, Strided<float> c) {
  const PanelRows source{BlockPanel{panel}, 0, depth};
  const Strided<const float, Constant<kStripStride>> a{strip, {}};
  if (columns < kBlock) {
    float tile[kFloatRows * kBlock];
    accumulate<Join::from_zero>(source, a, Strided<float>{tile, kBlock}, rows);
    for (int r = 0; r < rows; ++r) {
      for (int64_t i = 0; i < columns; ++i) {
        c.row(r)[i] = adds ? c.row(r)[i] + tile[r * kBlock + i] : tile[r * kBlock + i];
      }
    }
    return;
  }
  for (int r = 0; r < rows; ++r) {
    prefetch(c.row(r), 0);
    prefetch(c.row(r), kCacheLine);
  }
  if (adds) {
    accumulate<Join::as_subtotal>(source, a, c, rows);
  } else {
    accumulate<Join::from_zero>(source, a, c, rows);
  }
}

// Prefetches `count` runs of `length` floats, which lie `stride` apart.
TANDEM_INLINE void fetch_runs(const float* from, int64_t stride, int64_t count, int64_t length) {
  for (int64_t run = 0; run < count; ++run) {
    const int64_t start = run * stride * int64_t{sizeof(float)};
    const int64_t last = start + (length - 1) * int64_t{sizeof(float)};
    for (int64_t at = start; at < last; at += kCacheLine) prefetch(from, at);
    prefetch(from, last);
  }
}

void gather_panels(const float* from, const int64_t* strides, int64_t depth, int64_t columns,
                   float* panels) {
  if (columns % kBlock != 0) {
    std::fill_n(panels + columns / kBlock * kBlock * depth, depth * kBlock, 0.0F);
  }
  // Copies a few rows at a time across all the panels, when that reads memory sequentially.
  const int64_t band = strides[1] == 1 ? 4 : depth;
  for (int64_t k = 0; k < depth; k += band) {
    for (int64_t at = 0; at < columns; at += kBlock) {
      gather(from + k * strides[0] + at * strides[1], strides, std::min(band, depth - k),
             std::min<int64_t>(kBlock, columns - at), 1,
             {panels + at * depth + k * kBlock, kBlock});
    }
  }
}

void multiply_block(const tandem_product& p, int64_t first_column, int64_t first_k) {
  const int64_t columns = std::min(kColumns, p.columns - first_column);
  const int64_t depth = std::min(kDepth, p.depth - first_k);
  auto* panels = static_cast<float*>(p.scratch);
  float* strip = panels + kDepth * kColumns;
  gather_panels(p.b + first_k * p.b_strides[0] + first_column * p.b_strides[1], p.b_strides, depth,
                columns, panels);
  const float* a = p.a + first_k * p.a_strides[1];
  const int64_t share = ceil_div(depth, ceil_div(columns, kBlock));
  for (int64_t row = 0; row < p.rows; row += kFloatRows) {
    const auto rows = static_cast<int>(std::min<int64_t>(kFloatRows, p.rows - row));
    gather(a + row * p.a_strides[0], p.a_strides, rows, depth, p.scale, {strip, kStripStride});
    for (int64_t at = 0, k = 0; at < columns; at += kBlock, k += share) {
      // Each tile prefetches its share of the next strip.
      if (row + rows < p.rows && k < depth) {
        const float* next = a + (row + rows) * p.a_strides[0] + k * p.a_strides[1];
        if (p.a_strides[1] == 1) {
          fetch_runs(next, p.a_strides[0], kFloatRows, share);
        } else {
          fetch_runs(next, p.a_strides[1], share, kFloatRows);
        }
      }
      multiply_tile(strip, panels + at * depth, depth, rows, columns - at,
                    p.accumulate != 0 || first_k > 0,
                    {p.c + row * p.c_stride + first_column + at, p.c_stride});
    }
  }
}

}  // namespace

void multiply(const tandem_product* product) {
  for (int64_t column = 0; column < product->columns; column += kColumns) {
    for (int64_t k = 0; k < product->depth; k += kDepth) multiply_block(*product, column, k);
  }
}

void softmax(float* values, int64_t count, float* largest, float* sum) {
  const auto each = [&](const auto& body) TANDEM_INLINED {
    for (int64_t at = 0; at < count; at += kPartials) {
      unroll<kPartialVectors>([&](auto v) TANDEM_INLINED { body(v, values + at + v * kLanes); });
    }
  };
  Floats maxima[kPartialVectors];
  std::fill_n(maxima, kPartialVectors, splat(-kInfinity));
  each([&](int v, const float* at) { maxima[v] = kLarger(maxima[v], load<Floats>(at)); });
  const float top = *largest = reduce(maxima, kLarger);

  Floats sums[kPartialVectors] = {};
  each([&](int v, float* at) {
    const Floats exponent = load<Floats>(at) - top;
    const Floats bounded = exponent < kLowestExponent ? Floats{} : exponent;
    const Floats weight = exponent < kLowestExponent ? Floats{} : exp(bounded);
    store(at, weight);
    sums[v] += weight;
  });
  *sum = reduce(sums, kPlus);
  const float inverse = 1 / *sum;
  each([&](int /*v*/, float* at) { store(at, load<Floats>(at) * inverse); });
}

}  // namespace tandem::cpu
