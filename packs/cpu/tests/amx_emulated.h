#pragma once

// isa/amx_instructions.h in plain code, after Intel's manual. What would fault on a CPU aborts.

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "tests/avx512_emulated.h"

namespace tandem::cpu::amx {

struct Tile {
  int rows;
  int row_bytes;
  uint8_t bytes[16][64];
};

inline thread_local std::array<Tile, 8> tiles;
inline int64_t products = 0;

inline void require(bool holds) {
  if (!holds) std::abort();
}

inline Tile& configured(int tile) {
  require(tiles[tile].rows > 0 && tiles[tile].row_bytes % 4 == 0);
  return tiles[tile];
}

inline void configure(const void* config) {
  const auto* bytes = static_cast<const uint8_t*>(config);
  require(bytes[0] == 1);
  for (int at = 1; at < 64; ++at) {
    const bool is_shape = (at >= 16 && at < 32) || (at >= 48 && at < 56);
    require(is_shape || bytes[at] == 0);
  }
  for (int i = 0; i < 8; ++i) {
    const int rows = bytes[48 + i];
    const int row_bytes = bytes[16 + 2 * i] | bytes[17 + 2 * i] << 8;
    require(rows <= 16 && row_bytes <= 64 && (rows == 0) == (row_bytes == 0));
    tiles[i] = {rows, row_bytes, {}};
  }
}

inline void release() { tiles = {}; }

template <int Index>
void zero() {
  std::memset(configured(Index).bytes, 0, sizeof Tile::bytes);
}

template <int Index>
void load(const void* from, int64_t stride) {
  Tile& tile = configured(Index);
  for (int row = 0; row < tile.rows; ++row)
    std::memcpy(tile.bytes[row], static_cast<const uint8_t*>(from) + row * stride, tile.row_bytes);
}

template <int Index>
void store(void* to, int64_t stride) {
  const Tile& tile = configured(Index);
  for (int row = 0; row < tile.rows; ++row)
    std::memcpy(static_cast<uint8_t*>(to) + row * stride, tile.bytes[row], tile.row_bytes);
}

[[gnu::noinline]] inline void add_product(Tile& sums, const Tile& a, const Tile& b, bool signed_b) {
  require(sums.rows == a.rows && sums.row_bytes == b.row_bytes && a.row_bytes == 4 * b.rows);
  __atomic_add_fetch(&products, 1, __ATOMIC_RELAXED);
  for (int m = 0; m < sums.rows; ++m) {
    int32_t row[16];
    std::memcpy(row, sums.bytes[m], sizeof row);
    for (int k = 0; k < a.row_bytes; ++k) {
      for (int n = 0; n < sums.row_bytes / 4; ++n) {
        const uint8_t code = b.bytes[k / 4][4 * n + k % 4];
        row[n] +=
            static_cast<int8_t>(a.bytes[m][k]) * (signed_b ? static_cast<int8_t>(code) : code);
      }
    }
    std::memcpy(sums.bytes[m], row, sizeof row);
  }
}

template <int Sums, int Rows, int Codes, bool SignedCodes>
void add_product() {
  static_assert(Sums != Rows && Sums != Codes && Rows != Codes);
  add_product(configured(Sums), configured(Rows), configured(Codes), SignedCodes);
}

}  // namespace tandem::cpu::amx

// Tests read this to see that the matrix unit ran.
extern "C" [[gnu::used]] inline int64_t tandem_pack_emulated_products() {
  return tandem::cpu::amx::products;
}
