#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "base/hashing.h"

namespace tandem::grammar {

// Gives each distinct list a number, from 0 in the order first seen. Elements must have no padding.
template <class Element>
class Interned {
 public:
  using List = std::vector<Element>;

  Interned() = default;
  Interned(Interned&&) noexcept = default;
  Interned& operator=(Interned&&) noexcept = default;

  int32_t add(const List& list) {
    const auto [entry, is_new] = numbers_.try_emplace(list, size());
    if (is_new) {
      lists_.push_back(&entry->first);
      elements_ += list.size();
    }
    return entry->second;
  }

  // The reference stays valid while other lists are added.
  const List& operator[](int32_t number) const { return *lists_[number]; }
  [[nodiscard]] int32_t size() const { return static_cast<int32_t>(lists_.size()); }
  [[nodiscard]] size_t elements() const { return elements_; }

 private:
  struct Hash {
    size_t operator()(const List& list) const { return checksum(bytes_of(list)); }
  };

  std::unordered_map<List, int32_t, Hash> numbers_;
  std::vector<const List*> lists_;
  size_t elements_ = 0;
};

}  // namespace tandem::grammar
