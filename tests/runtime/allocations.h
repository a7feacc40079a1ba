#pragma once

// Counts every heap allocation of the process, in any thread or library. Include it in one file of
// a test program.

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace tandem::testing {

inline std::atomic<int64_t> allocation_count = 0;

template <class Action>
int64_t allocations_in(const Action& action) {
  const int64_t before = allocation_count;
  action();
  return allocation_count - before;
}

}  // namespace tandem::testing

// NOLINTBEGIN(bugprone-reserved-identifier,misc-definitions-in-headers,readability-inconsistent-declaration-parameter-name)
extern "C" {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
void __sanitizer_malloc_hook(const volatile void* /*address*/, size_t /*bytes*/) {
  ++tandem::testing::allocation_count;
}
#else
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* old, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  ++tandem::testing::allocation_count;
  return __libc_malloc(bytes);
}
void* calloc(size_t count, size_t bytes) noexcept {
  ++tandem::testing::allocation_count;
  return __libc_calloc(count, bytes);
}
void* realloc(void* old, size_t bytes) noexcept {
  ++tandem::testing::allocation_count;
  return __libc_realloc(old, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++tandem::testing::allocation_count;
  return __libc_memalign(alignment, bytes);
}
int posix_memalign(void** result, size_t alignment, size_t bytes) noexcept {
  *result = aligned_alloc(alignment, bytes);
  return *result == nullptr ? ENOMEM : 0;
}
#endif
}
// NOLINTEND(bugprone-reserved-identifier,misc-definitions-in-headers,readability-inconsistent-declaration-parameter-name)
