#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/packs/pack.h"

namespace tandem {

inline constexpr int kPagePositions = TANDEM_PAGE_POSITIONS;

constexpr int pages_for(int64_t positions) {
  return static_cast<int>(round_up(positions, kPagePositions) / kPagePositions);
}

// One page's worth of the state of layers that do not need a sequence's whole history. The pack ABI
// calls it a lane.
struct CacheGroup {
  enum class Kind : uint8_t {
    window,  // A page for every 32 positions that the window covers.
    state,   // A working page, and a copy of it in each snapshot.
    log,     // Only a working page.
  };

  Kind kind;
  int window;
  int64_t used_bytes;

  // Returns the index of the first page that is needed to continue from `position`.
  [[nodiscard]] int first_needed(int position) const {
    const int reach = kind == Kind::window ? window - 1 : kind == Kind::state ? 1 : 0;
    return std::max(0, position - reach) / kPagePositions;
  }
};

// Says where a sequence's state lies, from the byte sizes that its model's layers declare. A page
// holds the paged state of 32 positions in one piece of memory. Sliding-window and recurrent state
// is divided into cache groups, so that pages of the same size serve it too.
class StateLayout {
 public:
  // Returns a layout in which a draft's layers come after this model's.
  [[nodiscard]] StateLayout for_draft() const;

  // Makes this the layout of one of several ranks, which deal out the KV heads. It is the same on
  // each, and so has room for the largest share.
  void share_among(int ranks) { ranks_ = ranks; }
  [[nodiscard]] int held_heads(int heads) const { return (heads + ranks_ - 1) / ranks_; }

  // Keeps a layer's descriptor at one address for as long as the layout lasts.
  template <class Descriptor>
  Descriptor& keep(const Descriptor& descriptor) {
    const auto kept = std::make_shared<Descriptor>(descriptor);
    descriptors_.push_back(kept);
    return *kept;
  }

  // Adds `bytes` for every 32 positions of the whole history, and returns their offset in a page.
  int64_t add_paged(int64_t bytes);
  // Adds `bytes` for every 32 positions that the window covers. place_groups() sets the group,
  // counted from 1, and the offset in its pages.
  void add_windowed(int64_t bytes, int window, int64_t& group, int64_t& offset);
  // Adds `count` slots of `bytes` each, whatever the sequence's length. place_groups() sets
  // `slots`.
  void add_recurrent(CacheGroup::Kind kind, int count, int64_t bytes, tandem_slots& slots);

  // Call this after the last layer, since the largest piece of state decides the size of a page.
  void place_groups();

  [[nodiscard]] int64_t page_bytes() const { return page_bytes_; }
  [[nodiscard]] std::span<const CacheGroup> groups() const { return groups_; }

 private:
  struct Windowed {
    int64_t bytes;
    int window;
    int64_t* group;
    int64_t* offset;
  };
  struct Recurrent {
    CacheGroup::Kind kind;
    int count;
    int64_t bytes;
    tandem_slots* slots;
  };

  void place_slots(CacheGroup::Kind kind);

  int ranks_ = 1;
  int64_t page_bytes_ = 0;
  std::vector<CacheGroup> groups_;
  std::vector<Windowed> windowed_;
  std::vector<Recurrent> recurrent_;
  std::vector<std::shared_ptr<void>> descriptors_;
};

}  // namespace tandem
