#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "formats/model_config.h"
#include "runtime/packs/pack.h"

namespace tandem {

inline constexpr int kPagePositions = TANDEM_PAGE_POSITIONS;

constexpr int pages_for(int64_t positions) {
  return static_cast<int>(round_up(positions, kPagePositions) / kPagePositions);
}

// A page's worth of the layers that do not need a sequence's whole history.
struct CacheGroup {
  enum class Kind : uint8_t {
    window,  // A page for every 32 positions that the window covers.
    state,   // A working page, and a copy of it in each snapshot.
    log,     // Only a working page.
  };

  Kind kind;
  int window;
  int64_t used_bytes;

  // The index of the first of its pages that it takes to go on from `position`.
  [[nodiscard]] int first_needed(int position) const {
    const int reach = kind == Kind::window ? window - 1 : kind == Kind::state ? 1 : 0;
    return std::max(0, position - reach) / kPagePositions;
  }
};

// What a sequence remembers, as its model's layers declared it. A page holds the keys and values of
// 32 positions in one piece of memory, which the rest of the program treats as plain bytes. Other
// state is cut into lanes, so that pages of one size serve it too.
//
// References to layers last as long as the layout.
class StateLayout {
 public:
  // A draft's layers come after those of its target.
  [[nodiscard]] StateLayout for_draft() const;

  // `type` is TANDEM_F32, TANDEM_F16 or TANDEM_Q8.
  const tandem_kv_layer& add_paged_kv(tandem_type type, int heads, int head_dim);

  // These two have no place until place_lanes(), which comes after the last layer.
  const tandem_kv_layer& add_window_kv(tandem_type type, int heads, int head_dim, int window);
  const tandem_delta_layer& add_delta(const DeltaShape& shape);
  void place_groups();

  [[nodiscard]] int64_t page_bytes() const { return page_bytes_; }
  [[nodiscard]] std::span<const CacheGroup> groups() const { return groups_; }

 private:
  void place_slots(CacheGroup::Kind kind, tandem_slots tandem_delta_layer::* slots, int64_t bytes);

  int64_t page_bytes_ = 0;
  std::vector<CacheGroup> groups_;
  std::deque<tandem_kv_layer> layers_;
  std::deque<std::pair<tandem_kv_layer, int>> windows_;
  std::deque<tandem_delta_layer> deltas_;  // All of one shape.
};

// Of 32 positions.
int64_t kv_bytes(const tandem_kv_layer& layer);

}  // namespace tandem
