#pragma once

// AVX-512 VNNI, with AMX as its matrix unit. matrix_unit.h describes that interface.

#include <algorithm>

#include "isa/avx512.h"
#ifndef TANDEM_INTRINSICS_HEADER
#include "isa/amx_instructions.h"
#endif

#define TANDEM_HAS_MATRIX_UNIT

namespace tandem::cpu {

inline constexpr int kMatrixRows = 16;

// Products take turns between two sets of tiles, so that one is stored while the next is computed.
// Tiles 0 to 3 hold sums, 4 and 5 rows, and 6 and 7 codes.
class MatrixUnit {
 public:
  explicit MatrixUnit(int depth) : depth_(depth), tile_depth_(depth % 64 == 0 ? 64 : 32) {
    amx::configure(tile_depth_ == 64 ? &kConfig<64> : &kConfig<32>);
  }
  // Tiles in use would add 8 KiB to each switch between threads.
  ~MatrixUnit() { amx::release(); }
  MatrixUnit(const MatrixUnit&) = delete;
  MatrixUnit& operator=(const MatrixUnit&) = delete;

  template <bool SignedCodes>
  TANDEM_INLINE void multiply(int count, int rows, int64_t stride, const auto& operands,
                              const auto& take) {
    Block waiting{};
    const auto take_waiting = [&](int turn) {
      for (int row = waiting.begin; row < waiting.end; ++row) {
        for (int v = 0; v < 2; ++v)
          take(waiting.product, row, v, sums_[turn][row - waiting.end + kMatrixRows][v]);
      }
    };
    int turn = 0;
    for (int product = 0; product < count; ++product) {
      const auto [x, codes] = operands(product);
      for (int row = 0; row < rows; row += kMatrixRows, turn ^= 1) {
        // The last block overlaps the one before it, so that no row past the end is read.
        const int end = std::min(row + kMatrixRows, rows);
        const int8_t* first = x + (end - kMatrixRows) * stride;
        if (turn == 0) {
          start<0, SignedCodes>(first, stride, codes);
        } else {
          start<1, SignedCodes>(first, stride, codes);
        }
        take_waiting(turn ^ 1);
        waiting = {product, row, end};
      }
    }
    take_waiting(turn ^ 1);
  }

 private:
  static constexpr int kStepBytes = 2 * sizeof(Ints);

  struct Block {
    int product;
    int begin;
    int end;
  };

  struct alignas(64) Config {
    uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
  };

  template <int Depth>
  static constexpr Config kConfig{1,
                                  {},
                                  {64, 64, 64, 64, Depth, Depth, 64, 64},
                                  {16, 16, 16, 16, 16, 16, Depth / 4, Depth / 4}};

  template <int Turn, bool SignedCodes>
  TANDEM_INLINE void start(const int8_t* x, int64_t stride, const void* codes) {
    amx::zero<2 * Turn>();
    amx::zero<2 * Turn + 1>();
    for (int at = 0; at < depth_; at += tile_depth_) {
      const std::byte* steps = static_cast<const std::byte*>(codes) + at / 4 * kStepBytes;
      amx::load<4 + Turn>(x + at, stride);
      amx::load<6>(steps, kStepBytes);
      amx::add_product<2 * Turn, 4 + Turn, 6, SignedCodes>();
      amx::load<7>(steps + sizeof(Ints), kStepBytes);
      amx::add_product<2 * Turn + 1, 4 + Turn, 7, SignedCodes>();
    }
    amx::store<2 * Turn>(&sums_[Turn][0][0], kStepBytes);
    amx::store<2 * Turn + 1>(&sums_[Turn][0][1], kStepBytes);
  }

  int depth_;
  int tile_depth_;
  alignas(64) Ints sums_[2][kMatrixRows][2];
};

}  // namespace tandem::cpu
