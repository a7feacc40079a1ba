#pragma once

#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "tandem/kernel_pack.h"

namespace tandem {

// The indices [begin, end).
struct IndexRange {
  int64_t begin = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t size() const { return end - begin; }
  [[nodiscard]] bool empty() const { return begin >= end; }
  [[nodiscard]] bool covers(IndexRange other) const {
    return other.empty() || (begin <= other.begin && other.end <= end);
  }
  [[nodiscard]] IndexRange times(int64_t factor) const { return {begin * factor, end * factor}; }
};

// Deals `count` things in order, in proportion to the shares. A part may get none.
inline IndexRange deal(int64_t count, std::span<const int> shares, size_t part) {
  const int64_t all = std::reduce(shares.begin(), shares.end());
  const int64_t before = std::reduce(shares.begin(), shares.begin() + part);
  return {count * before / all, count * (before + shares[part]) / all};
}

// Returns how many of a matrix's rows are dealt together. A cut must keep whole its heads, and the
// blocks of an output that may be rotated.
inline int64_t shard_unit(int64_t rows, int heads) {
  const int64_t block =
      rows % TANDEM_ROTATED_BLOCK == 0 ? int{TANDEM_ROTATED_BLOCK} : int{TANDEM_BLOCK};
  return heads > 0 ? std::lcm(block, rows / heads) : block;
}

// Says how matrices are cut into shards. The cuts lie between output rows, so no sum is split.
struct Sharding {
  std::vector<int> shares;  // One for each shard, or none to keep matrices whole.
  // The one shard that this rank holds. Without it, each NUMA node holds one.
  std::optional<size_t> own;

  static Sharding among_ranks(int rank, int ranks) { return {std::vector(ranks, 1), rank}; }
};

}  // namespace tandem
