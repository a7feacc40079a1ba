#pragma once

// Keeps the best of a stream of scores, in the order in which they came, and with no sorting.

#include <algorithm>
#include <limits>

#include "vector_math.h"

namespace tandem::cpu::sparse {

// Returns integers that are ordered as the floats are.
TANDEM_INLINE Ints ranks_of(Floats scores) {
  const auto bits = as<Ints>(scores);
  return bits ^ (bits >> 31 & 0x7FFFFFFF);
}

inline constexpr int32_t kLowestRank = std::numeric_limits<int32_t>::min();
inline constexpr int32_t kHighestRank = std::numeric_limits<int32_t>::max();

// Whatever beats the bar is appended. When twice the wanted number are there, the worse half goes
// and the bar rises. The earlier of two equal ranks stays.
class TopList {
 public:
  // Returns how many integers of memory a list needs.
  static constexpr int64_t room_for(int wanted) { return 2 * (2 * padded(wanted) + 2 * kBlock); }

  TopList() = default;
  TopList(int32_t* memory, int wanted)
      : ranks_(memory), items_(memory + room_for(wanted) / 2), wanted_(wanted) {}

  // Offers up to 32 items. item(i) is the number of the one with ranks[i].
  TANDEM_INLINE void offer(const int32_t* ranks, int count, const auto& item) {
    int size = size_;
    for (int i = 0; i < count; ++i) {
      ranks_[size] = ranks[i];
      items_[size] = item(i);
      size += ranks[i] > bar_ ? 1 : 0;
    }
    size_ = size;
    if (size_ >= 2 * wanted_) settle();
  }

  // Leaves at most the wanted number.
  void settle() {
    if (size_ <= wanted_) return;
    std::fill_n(ranks_ + size_, kLanes, kLowestRank);
    // A binary search finds the highest rank that enough items reach.
    int64_t bar = kLowestRank;
    for (int64_t step = int64_t{1} << 31; step > 0; step /= 2) {
      if (count_above(static_cast<int32_t>(bar + step - 1)) >= wanted_) bar += step;
    }
    int ties = wanted_ - count_above(static_cast<int32_t>(bar));
    int kept = 0;
    for (int i = 0; i < size_; ++i) {
      const int32_t rank = ranks_[i];
      ranks_[kept] = rank;
      items_[kept] = items_[i];
      ties -= rank == bar ? 1 : 0;
      kept += static_cast<int>(rank > bar) |
              (static_cast<int>(rank == bar) & static_cast<int>(ties >= 0));
    }
    size_ = kept;
    bar_ = bar;
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const int32_t* ranks() const { return ranks_; }
  [[nodiscard]] const int32_t* items() const { return items_; }

 private:
  [[nodiscard]] int count_above(int32_t rank) const {
    Ints counts{};
    for (int at = 0; at < size_; at += kLanes) counts -= load<Ints>(ranks_ + at) > rank;
    return across_lanes(counts, kPlus)[0];
  }

  int32_t* ranks_ = nullptr;
  int32_t* items_ = nullptr;
  int wanted_ = 0;
  int size_ = 0;
  int64_t bar_ = int64_t{kLowestRank} - 1;
};

}  // namespace tandem::cpu::sparse
