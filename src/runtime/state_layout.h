#pragma once

#include <cstdint>
#include <deque>

#include "runtime/pack.h"

namespace tandem {

inline constexpr int kPagePositions = TANDEM_PAGE_POSITIONS;

constexpr int pages_for(int64_t positions) {
  return static_cast<int>(round_up(positions, kPagePositions) / kPagePositions);
}

// What a sequence remembers, as its model's layers declared it. A page holds every layer's state
// for 32 positions in one piece of memory, which the rest of the program treats as plain bytes.
class StateLayout {
 public:
  // A draft's layers come after the `taken_bytes` of its target's.
  explicit StateLayout(int64_t taken_bytes = 0) : page_bytes_(taken_bytes) {}

  // `type` is TANDEM_F32, TANDEM_F16 or TANDEM_Q8. The reference lasts as long as the layout.
  const tandem_kv_layer& add_paged_kv(tandem_type type, int heads, int head_dim) {
    const int64_t offset = page_bytes_;
    const int64_t tiles = 2 * heads * padded_width(head_dim) / TANDEM_BLOCK;
    page_bytes_ += tiles * tandem_kv_tile_bytes(type);
    return layers_.emplace_back(
        tandem_kv_layer{sizeof(tandem_kv_layer), type, offset, heads, head_dim});
  }

  [[nodiscard]] int64_t page_bytes() const { return page_bytes_; }

 private:
  int64_t page_bytes_;
  std::deque<tandem_kv_layer> layers_;
};

}  // namespace tandem
