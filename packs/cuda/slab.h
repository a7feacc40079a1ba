#pragma once

// Loads tiles of a KV page into shared memory, as floats.

#include "heads.h"

namespace tandem::cuda {

inline constexpr int kSlabStrips = 4;
inline constexpr int kSlabThreads = 128;

// The half-open range of positions [begin, end).
struct Range {
  [[nodiscard]] __device__ bool has(int position) const {
    return position >= begin && position < end;
  }
  [[nodiscard]] __device__ bool meets_page(int index) const {
    return begin < (index + 1) * kWarp && end > index * kWarp;
  }

  int begin;
  int end;
};

// Keys are [strip][dimension][position], and values [strip][position][dimension].
struct alignas(16) Slab {
  float values[kSlabStrips][kWarp][kWarp];
};

inline constexpr int kSlabRun = kTileValues / kSlabThreads;

// Reads this thread's run of values from one tile.
template <tandem_type kType>
__device__ void read_run(const char* tile, Side side, float (&values)[kSlabRun]) {
  const int thread = thread_index();
  if constexpr (kType == TANDEM_F32) {
#pragma unroll
    for (int i = 0; i < kSlabRun; ++i) values[i] = fetch<float>(tile, thread * kSlabRun + i);
  } else if constexpr (kType == TANDEM_F16) {
    const auto bits = fetch<uint4>(tile, thread);
    const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
    for (int i = 0; i < kSlabRun; ++i) values[i] = from_f16(words[i / 2] >> (i % 2 * 16));
  } else {
    const auto codes = fetch<uint2>(tile, thread);
#pragma unroll
    for (int i = 0; i < kSlabRun; ++i) {
      const int at = thread * kSlabRun + i;
      const auto scale =
          fetch<float>(tile + kTileValues, side == Side::keys ? at % kWarp : at / kWarp);
      values[i] = static_cast<float>(signed_byte(i < 4 ? codes.x : codes.y, i % 4)) * scale;
    }
  }
}

template <tandem_type kType>
__device__ void fill_slab_as(const char* tiles, int tile_bytes, int strips, Side side, Range slots,
                             Slab& slab) {
  const int line = thread_index() * kSlabRun / kWarp;
  const int column = thread_index() * kSlabRun % kWarp;
  // Other slots may hold NaN. Keys in them are harmless, because their scores are masked out.
  const bool is_read = side == Side::keys || slots.has(line);
  float runs[kSlabStrips][kSlabRun] = {};
#pragma unroll
  for (int strip = 0; strip < kSlabStrips; ++strip) {
    if (strip < strips && is_read) read_run<kType>(tiles + strip * tile_bytes, side, runs[strip]);
  }
#pragma unroll
  for (int strip = 0; strip < kSlabStrips; ++strip) {
    if (strip >= strips) continue;
#pragma unroll
    for (int i = 0; i < kSlabRun; ++i) slab.values[strip][line][column + i] = runs[strip][i];
  }
}

// Every thread of the block must call this. It loads up to kSlabStrips tiles from `first_strip` on.
__device__ inline void fill_slab(const Cache& cache, const char* tiles, int first_strip, Side side,
                                 Range slots, Slab& slab) {
  tiles += first_strip * cache.tile_bytes;
  const int strips = cache.strips - first_strip;
  __syncthreads();
  if (cache.type == TANDEM_F16) {
    fill_slab_as<TANDEM_F16>(tiles, cache.tile_bytes, strips, side, slots, slab);
  } else if (cache.type == TANDEM_Q8) {
    fill_slab_as<TANDEM_Q8>(tiles, cache.tile_bytes, strips, side, slots, slab);
  } else {
    fill_slab_as<TANDEM_F32>(tiles, cache.tile_bytes, strips, side, slots, slab);
  }
  __syncthreads();
}

}  // namespace tandem::cuda
