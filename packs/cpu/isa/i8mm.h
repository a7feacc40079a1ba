#pragma once

// NEON, with the int8 matrix extension as its matrix unit. matrix_unit.h describes that interface.

#include <algorithm>

#include "isa/neon.h"

#define TANDEM_HAS_MATRIX_UNIT

namespace tandem::cpu {

inline constexpr int kMatrixRows = 8;

// smmla multiplies two channels by two rows, eight columns deep. So each product's codes are first
// paired in that way, once for all its rows.
class MatrixUnit {
 public:
  explicit MatrixUnit(int depth) : depth_(depth) {}

  template <bool SignedCodes>
  TANDEM_INLINE void multiply(int count, int rows, int64_t stride, const auto& operands,
                              const auto& take) {
    for (int product = 0; product < count; ++product) {
      const auto [x, codes] = operands(product);
      pair_channels(codes);
      for (int row = 0; row < rows; row += 4) {
        // The last tile overlaps the one before it, so that no row past the end is read.
        const int first = std::min(row, rows - 4);
#pragma GCC unroll 1
        for (int half = 0; half < kVectors; half += 4) {
          int32x4_t sums[2][8] = {};
          add_tile<SignedCodes>(x + first * stride, stride, 2 * half, sums);
#pragma GCC unroll 4
          for (int r = 0; r < 4; ++r) {
            if (first + r < row) continue;
#pragma GCC unroll 4
            for (int v = 0; v < 4; ++v) {
              const int32x4_t low = sums[r / 2][2 * v];
              const int32x4_t high = sums[r / 2][2 * v + 1];
              take(product, first + r, half + v,
                   as<Ints>(r % 2 == 0 ? vuzp1q_s32(low, high) : vuzp2q_s32(low, high)));
            }
          }
        }
      }
    }
  }

 private:
  static constexpr int kVectors = 32 / kLanes;

  void pair_channels(const void* codes) {
    const auto* steps = static_cast<const uint32_t*>(codes);
    for (int eight = 0; eight < depth_ / 8; ++eight, steps += 64) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const auto first = load<uint32x4_t>(steps + v * kLanes);
        const auto second = load<uint32x4_t>(steps + 32 + v * kLanes);
        pairs_[eight][2 * v] = as<uint8x16_t>(vzip1q_u32(first, second));
        pairs_[eight][2 * v + 1] = as<uint8x16_t>(vzip2q_u32(first, second));
      }
    }
  }

  // Adds two pairs of rows times eight pairs of channels.
  template <bool SignedCodes>
  TANDEM_INLINE void add_tile(const int8_t* x, int64_t stride, int first_pair,
                              int32x4_t (&sums)[2][8]) const {
#pragma GCC unroll 1
    for (int at = 0; at < depth_; at += 16) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const int eight = i / 2;
        const int r = i % 2;
        const auto upper = load<int64x2_t>(x + 2 * r * stride + at);
        const auto lower = load<int64x2_t>(x + (2 * r + 1) * stride + at);
        const auto both =
            as<int8x16_t>(eight == 0 ? vzip1q_s64(upper, lower) : vzip2q_s64(upper, lower));
#pragma GCC unroll 8
        for (int p = 0; p < 8; ++p) {
          const uint8x16_t codes = pairs_[at / 8 + eight][first_pair + p];
          sums[r][p] = SignedCodes ? vmmlaq_s32(sums[r][p], as<int8x16_t>(codes), both)
                                   : vusmmlaq_s32(sums[r][p], codes, both);
        }
      }
    }
  }

  int depth_;
  uint8x16_t pairs_[512 / 8][2 * kVectors];
};

}  // namespace tandem::cpu
