#pragma once

// A panel of the rotated matmul, for CPUs that can add three vectors in the time of one multiply.
//
// Winograd's inner product needs half of the multiplies:
//   x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
// The last two terms belong to one row and to one channel. All sums are exact, so no bit changes.

#include "matmul/code_panel.h"

namespace tandem::cpu {

class HalvedProducts {
 public:
  // With fewer rows, widening the panel costs more than it saves.
  static constexpr int kFewestRows = 8;

  static void add(const CodePanel& panel, const tandem_rotated_block* x, int rows, float* sums) {
    WidePanel wide;
    widen(panel, wide);
    WideRow inputs[kChunkRows];
    for (int row = 0; row < rows; ++row) widen(x[row], panel.zero, inputs[row]);
    int row = 0;
    for (; row + 2 <= rows; row += 2)
      add_rows<2>(panel, &wide, x + row, inputs + row, sums + row * kBlock);
    if (row < rows) add_rows<1>(panel, &wide, x + row, inputs + row, sums + row * kBlock);
  }

 private:
  using Unsigned = uint16_t __attribute__((vector_size(TANDEM_VECTOR_BYTES)));

  // Each step has its even columns and its odd ones, in 16 bits.
  struct WidePanel {
    Shorts even[kRotatedSteps][kBlockVectors];
    Shorts odd[kRotatedSteps][kBlockVectors];
    Ints own[kBlockVectors];
  };
  struct WideRow {
    int32_t even[kRotatedSteps];
    int32_t odd[kRotatedSteps];
    Ints start;
  };

  static TANDEM_INLINE void widen(const CodePanel& panel, WidePanel& wide) {
    for (int v = 0; v < kBlockVectors; ++v) {
      Ints own{};
      for (int step = 0; step < kRotatedSteps; ++step) {
        const auto codes = as<Unsigned>(panel.codes[step][v]);
        own += multiply_shorts(wide.even[step][v] = as<Shorts>(codes & 0xFF),
                               wide.odd[step][v] = as<Shorts>(codes >> 8));
      }
      wide.own[v] = own;
    }
  }

  static TANDEM_INLINE void widen(const tandem_rotated_block& x, int32_t zero, WideRow& wide) {
    Ints own{};
    for (int step = 0; step < kRotatedSteps; step += kLanes) {
      const auto values = load<Unsigned>(x.q + 4 * step);
      const Shorts even = as<Shorts>(values << 8) >> 8;
      const Shorts odd = as<Shorts>(values) >> 8;
      store(wide.even + step, even);
      store(wide.odd + step, odd);
      own += multiply_shorts(even, odd);
    }
    wide.start = splat(x.negated_sum * zero - sum_lanes(own));
  }

  template <int Rows>
  static TANDEM_INLINE void add_rows(const CodePanel& panel, const WidePanel* wide,
                                     const tandem_rotated_block* x, const WideRow* inputs,
                                     float* sums) {
    asm volatile("" : "+r"(wide));  // Otherwise the compiler copies the panel out of the loop.
    Ints dots[Rows][kBlockVectors];
    for_each_sum<Rows, kBlockVectors>(
        [&](int r, int v) TANDEM_INLINED { dots[r][v] = inputs[r].start - wide->own[v]; });
#pragma GCC unroll 16
    for (int step = 0; step < kRotatedSteps; ++step) {
      for_each_sum<Rows, kBlockVectors>([&](int r, int v) TANDEM_INLINED {
        dots[r][v] += multiply_shorts(as<Shorts>(splat(inputs[r].even[step])) + wide->odd[step][v],
                                      as<Shorts>(splat(inputs[r].odd[step])) + wide->even[step][v]);
        asm volatile("" : "+v"(dots[r][v]));  // Regrouped sums would not fit the registers.
      });
    }
    for_each_sum<Rows, kBlockVectors>([&](int r, int v) TANDEM_INLINED {
      add_scaled(dots[r][v], panel.scales[v], x[r], sums + r * kBlock + v * kLanes);
    });
  }
};

}  // namespace tandem::cpu
