#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

#include "base/mix.h"

namespace tandem::train {

// What the random numbers are used for.
enum class Purpose : uint8_t { weights, order, noise, anchors, synthetic, prompts };

// A random generator that depends only on its arguments, so a run gets the same numbers after
// resuming, or with other ranks.
class Random {
 public:
  Random(Purpose purpose, std::initializer_list<uint64_t> keys)
      : counter_(static_cast<uint64_t>(purpose)) {
    for (const uint64_t key : keys) counter_ = mix(mix(counter_) + key);
  }

  uint64_t below(uint64_t end) { return mix(counter_++) % end; }

  // Adds uniform noise from -reach to reach.
  void add_noise(std::span<float> values, float reach) {
    for (float& value : values) {
      value += reach * 0x1p-31F * static_cast<float>(static_cast<int32_t>(mix(counter_++)));
    }
  }

  template <class Item>
  void shuffle(std::span<Item> items) {
    for (size_t left = items.size(); left > 1; --left)
      std::swap(items[left - 1], items[below(left)]);
  }

 private:
  uint64_t counter_;
};

}  // namespace tandem::train
