#pragma once

// Rotated weights times rotated activations.
//
// Both have one scale for 64 columns, so 16 steps of exact integer sums pass between two floating
// point operations. For each row and channel, with blocks in ascending order:
//   sum = fma(dot * scale, row scale, sum)

#include "matmul/code_panel.h"

#ifdef TANDEM_MAY_HAVE_ONE_MULTIPLIER
#include "matmul/halved_products.h"
#endif

namespace tandem::cpu {

template <int DotBits>
void add_panel(const CodePanel& panel, const tandem_rotated_block* x, int rows, float* sums) {
#ifdef TANDEM_MAY_HAVE_ONE_MULTIPLIER
  if (DotBits == 7 && rows >= HalvedProducts::kFewestRows && has_one_multiplier()) {
    HalvedProducts::add(panel, x, rows, sums);
    return;
  }
#endif
  for_each_row_tile(0, rows, [&](auto height, int row) TANDEM_INLINED {
    constexpr int kRows = decltype(height)::value;
#pragma GCC unroll 1
    for (int first = 0; first < kBlockVectors; first += kIntVectors) {
      // This keeps the compiler from broadcasting the rows once for all vectors, into the stack.
      const tandem_rotated_block* inputs = x + row;
      asm volatile("" : "+r"(inputs));
      Dot<DotBits, kRotatedSteps> dots[kRows][kIntVectors] = {};
      for_each_sum<kRows, kIntVectors>([&](int r, int v) TANDEM_INLINED {
        dots[r][v].total = splat(inputs[r].negated_sum * panel.zero);
      });
      unroll<kRotatedSteps>([&](auto step) TANDEM_INLINED {
        for_each_sum<kRows, kIntVectors>([&](int r, int v) TANDEM_INLINED {
          dots[r][v].template add<decltype(step)::value>(panel.codes[step][first + v], inputs[r].q);
        });
      });
      for_each_sum<kRows, kIntVectors>([&](int r, int v) TANDEM_INLINED {
        add_scaled(dots[r][v].total, panel.scales[first + v], inputs[r],
                   sums + (row + r) * kBlock + (first + v) * kLanes);
      });
    }
  });
}

template <Coding C>
struct RotatedMatmul {
  using Tile = IntTile<C>;
  using Place = typename Tile::Place;

  // Calls visit(step, vector, codes) for a block's codes, in the order of memory, and moves on to
  // the next block.
  static TANDEM_INLINE void unpack_block(Place& place, const typename Tile::Levels& levels,
                                         Floats (&scales)[kBlockVectors], const auto& visit) {
    unroll<Tile::kParts>([&](auto half) TANDEM_INLINED {
      Tile::fetch_ahead(place, half);
#pragma GCC unroll 8
      for (int v = 0; v < kBlockVectors; ++v) {
        typename Tile::Unpacked part;
        Tile::unpack(place, half, v * kLanes, levels, part);
        unroll<kSteps>([&](auto i) TANDEM_INLINED {
          constexpr int kStep = decltype(half)::value * kSteps + decltype(i)::value;
          visit(std::integral_constant<int, kStep>{}, v, part.codes[i]);
        });
        scales[v] = part.scales[0];
      }
      place.next_part();
      // Otherwise the compiler issues both halves' prefetches at once, which costs bandwidth.
      asm volatile("" : "+r"(place.planes)::"memory");
    });
    place.next_header();
  }

  // Works like unpack_block() for 8-bit codes, but calls visit(step, codes) with all the vectors,
  // so that they can share each broadcast of a row.
  static TANDEM_INLINE void load_block(Place& place, const typename Tile::Levels& levels,
                                       Floats (&scales)[kBlockVectors], const auto& visit) {
    unroll<Tile::kParts>([&](auto half) TANDEM_INLINED {
      Tile::fetch_ahead(place, half);
      unroll<kSteps>([&](auto i) TANDEM_INLINED {
        // This keeps the compiler from loading all the steps' codes at once, into the stack.
        asm volatile("" : "+r"(place.planes));
        Words codes[kBlockVectors];
        for_each_sum<1, kBlockVectors>([&](int /*r*/, int v) TANDEM_INLINED {
          typename Tile::Unpacked part;
          Tile::unpack(place, half, v * kLanes, levels, part);
          codes[v] = part.codes[i];
          scales[v] = part.scales[0];
        });
        constexpr int kStep = decltype(half)::value * kSteps + decltype(i)::value;
        visit(std::integral_constant<int, kStep>{}, codes);
      });
      place.next_part();
    });
    place.next_header();
  }

  // A few rows are bound by memory, which stays busy only if they take the codes as they come.
  template <int Rows>
  static void add_few_rows(const tandem_weight& weight, Place place, const tandem_rotated_block* x,
                           float* __restrict sums) {
    const typename Tile::Levels levels(weight);
    for (int64_t column = 0; column < weight.columns; column += kRotatedBlock, x += Rows) {
      Dot<Tile::kDotBits, kRotatedSteps> dots[Rows][kBlockVectors] = {};
      for_each_sum<Rows, kBlockVectors>([&](int r, int v) TANDEM_INLINED {
        dots[r][v].total = splat(x[r].negated_sum * Tile::kDotZero);
      });
      Floats scales[kBlockVectors];
      if constexpr (Rows > 3) {
        load_block(place, levels, scales, [&](auto step, const Words* codes) TANDEM_INLINED {
          for_each_sum<Rows, kBlockVectors>([&](int r, int v) TANDEM_INLINED {
            dots[r][v].template add<decltype(step)::value>(codes[v], x[r].q);
          });
        });
      } else {
        unpack_block(place, levels, scales, [&](auto step, int v, Words codes) TANDEM_INLINED {
          for_each_sum<Rows, 1>([&](int r, int /*v*/) TANDEM_INLINED {
            dots[r][v].template add<decltype(step)::value>(codes, x[r].q);
          });
        });
      }
      for_each_sum<Rows, kBlockVectors>([&](int r, int v) TANDEM_INLINED {
        add_scaled(dots[r][v].total, scales[v], x[r], sums + r * kBlock + v * kLanes);
      });
    }
  }

  static void add_rows(const tandem_weight& weight, Place place, const tandem_rotated_block* x,
                       int rows, float* sums) {
    // Codings share a kernel where one of their own would be no faster.
    constexpr int kPanelBits = kDotSumsPairs && Tile::kDotBits <= 4 ? Tile::kDotBits : 7;
    const typename Tile::Levels levels(weight);
    CodePanel panel;
    panel.zero = Tile::kDotZero;
    for (int64_t column = 0; column < weight.columns; column += kRotatedBlock, x += rows) {
      unpack_block(place, levels, panel.scales, [&](int step, int v, Words codes) TANDEM_INLINED {
        panel.codes[step][v] = codes;
      });
      add_panel<kPanelBits>(panel, x, rows, sums);
    }
  }

  static void multiply(const tandem_weight& weight, int64_t tile, const tandem_tensor& input,
                       int first_row, int rows, float* out) {
    const auto* x = static_cast<const tandem_rotated_block*>(input.data) +
                    first_row * (weight.columns / kRotatedBlock);
    std::fill_n(out, rows * kBlock, 0.0F);
    const Place place = Tile::place_of(weight, tile);
    // With VNNI, as many rows as the registers hold still wait for 8-bit codes. Narrower codes come
    // faster, so that from four rows on a panel does as well.
    constexpr int kFewRows =
        std::min(C.bits == 8 && !kDotSumsPairs ? 12 : 3, kVectorRegisters * 3 / 4 / kBlockVectors);
    unroll<kFewRows>([&](auto i) TANDEM_INLINED {
      if (rows == i + 1) add_few_rows<decltype(i)::value + 1>(weight, place, x, out);
    });
    if (rows > kFewRows) add_rows(weight, place, x, rows, out);
    halve(weight, out, rows * kBlock);
  }
};

}  // namespace tandem::cpu
