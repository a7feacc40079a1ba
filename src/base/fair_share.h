#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

// How queues keep one API key from starving another.
namespace tandem {

// Says whose turn a request uses. Without API keys, all requests have the same share.
struct Share {
  static constexpr int kMostPriority = 100;

  uint64_t key = 0;
  int priority = 1;  // A busy key gets places and time in proportion to this.

  bool operator==(const Share&) const = default;
};

// Interleaves the keys' items, each key's in their own order. If the result is kept and sorted
// again as items come and go, keys take turns, and nothing overtakes a key's first item.
template <class Items, class ShareOf>
void sort_fairly(Items& items, const ShareOf& share_of) {
  const auto differ = [&](const auto& a, const auto& b) {
    return share_of(a).key != share_of(b).key;
  };
  if (std::ranges::adjacent_find(items, differ) == items.end()) return;
  std::map<uint64_t, double> turns;
  std::multimap<double, typename Items::value_type> ranked;
  for (auto& item : items) {
    const Share share = share_of(item);
    double& turn = turns[share.key];
    ranked.emplace(std::exchange(turn, turn + 1.0 / share.priority), std::move(item));
  }
  std::ranges::transform(ranked, items.begin(), [](auto& each) { return std::move(each.second); });
}

// Counts what each key holds of a bounded queue. When the queue is full, a key may still take its
// equal part of the limit, so the queue may hold up to twice the limit.
class FairPlaces {
 public:
  [[nodiscard]] bool fits(uint64_t key, int64_t amount, int64_t limit) const {
    if (amount <= limit - total_) return true;
    const auto own = held_.find(key);
    const bool is_new = own == held_.end();
    const int64_t part = limit / (std::ssize(held_) + (is_new ? 1 : 0));
    return (is_new ? 0 : own->second) + amount <= part && total_ - limit + amount <= limit;
  }

  // A negative amount gives places back.
  void take(uint64_t key, int64_t amount) {
    total_ += amount;
    held_[key] += amount;
    if (held_[key] == 0) held_.erase(key);
  }

  [[nodiscard]] int64_t total() const { return total_; }

 private:
  std::map<uint64_t, int64_t> held_;
  int64_t total_ = 0;
};

}  // namespace tandem
