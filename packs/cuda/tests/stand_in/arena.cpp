#include "arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "threads.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

namespace stand_in {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kGap = 4096;
// Touched pages make each open() slower, so a buffer as large as cuBLAS's workspace is not filled.
constexpr size_t kLargestFilled = size_t{16} << 20;

}  // namespace

Arena::Arena(size_t capacity)
    : capacity_(capacity),
      mapped_(4 * capacity),
      start_(static_cast<std::byte*>(::mmap(nullptr, mapped_, PROT_NONE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (start_ == MAP_FAILED) fault("its memory cannot be mapped");
}

void* Arena::allocate(size_t bytes) {
  size_t at = kGap;
  for (const auto& [other, size] : sizes_) {
    if (start_ + at + bytes + kGap <= other) break;
    at = (other - start_ + size + kGap + kAlignment - 1) / kAlignment * kAlignment;
  }
  if (bytes > free_bytes() || at + bytes + kGap > mapped_) return nullptr;
  used_ += bytes;
  reached_ = std::max(reached_, at + bytes + kGap);
  std::byte* buffer = start_ + at;
  sizes_[buffer] = bytes;
  ASAN_POISON_MEMORY_REGION(buffer - kGap, bytes + 2 * kGap);
  ASAN_UNPOISON_MEMORY_REGION(buffer, bytes);
  if (bytes <= kLargestFilled) open([&] { std::memset(buffer, 0xFF, bytes); });
  return buffer;
}

bool Arena::release(void* buffer) {
  const auto allocation = sizes_.extract(static_cast<std::byte*>(buffer));
  if (!allocation) return false;
  used_ -= allocation.mapped();
  ASAN_POISON_MEMORY_REGION(buffer, allocation.mapped());
  return true;
}

bool Arena::covers(const void* address) const {
  return address >= start_ && address < start_ + mapped_;
}

bool Arena::holds(const void* start, size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(start);
  const auto after = sizes_.upper_bound(first);
  if (after == sizes_.begin()) return false;
  const auto& [buffer, size] = *std::prev(after);
  return first + bytes <= buffer + size;
}

void Arena::set_open(bool open) const {
  if (::mprotect(start_, reached_, open ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) {
    fault("its memory cannot be protected");
  }
}

}  // namespace stand_in
