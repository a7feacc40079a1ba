#pragma once

#include <cstddef>
#include <map>

namespace stand_in {

// The device's memory: one mapping, which can be touched only inside open().
class Arena {
 public:
  explicit Arena(size_t capacity);

  void* allocate(size_t bytes);  // Returns null if the memory is full.
  [[nodiscard]] bool release(void* buffer);

  [[nodiscard]] bool covers(const void* address) const;
  // Whether the whole range lies within one allocation.
  [[nodiscard]] bool holds(const void* start, size_t bytes) const;

  template <class Work>
  void open(const Work& work) const {
    set_open(true);
    work();
    set_open(false);
  }

  [[nodiscard]] size_t capacity() const { return capacity_; }
  [[nodiscard]] size_t free_bytes() const { return capacity_ - used_; }
  [[nodiscard]] size_t allocations() const { return sizes_.size(); }

 private:
  void set_open(bool open) const;

  size_t capacity_;
  size_t used_ = 0;
  size_t mapped_;
  size_t reached_ = 0;
  std::byte* start_;
  std::map<const std::byte*, size_t> sizes_;
};

}  // namespace stand_in
