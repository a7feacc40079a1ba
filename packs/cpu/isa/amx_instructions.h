#pragma once

// The AMX instructions that the pack uses. GCC 12's intrinsics do not tell the compiler which
// memory they read, so it could drop or delay the stores that fill a tile.

#include <cstdint>

namespace tandem::cpu::amx {

inline void configure(const void* config) {
  asm volatile("ldtilecfg (%0)" ::"r"(config) : "memory");
}

inline void release() { asm volatile("tilerelease"); }

template <int Tile>
void zero() {
  asm volatile("tilezero %%tmm%c0" ::"i"(Tile));
}

template <int Tile>
void load(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(Tile) : "memory");
}

template <int Tile>
void store(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "i"(Tile) : "memory");
}

// Sums += Rows * Codes, where the rows are signed.
template <int Sums, int Rows, int Codes, bool SignedCodes>
void add_product() {
  // NOLINTNEXTLINE(bugprone-branch-clone): the check does not read assembly.
  if constexpr (SignedCodes) {
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Sums), "i"(Rows), "i"(Codes));
  } else {
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Sums), "i"(Rows), "i"(Codes));
  }
}

}  // namespace tandem::cpu::amx
