#pragma once

// The compiler's own vector types, TANDEM_VECTOR_BYTES wide. Their operators work lane by lane and
// round the same way on every CPU, so an instruction set's header adds only what operators cannot
// express.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#define TANDEM_INLINE __attribute__((always_inline)) inline

namespace tandem::cpu {

inline constexpr int kLanes = TANDEM_VECTOR_BYTES / 4;

using Floats = float __attribute__((vector_size(TANDEM_VECTOR_BYTES)));
using Ints = int32_t __attribute__((vector_size(TANDEM_VECTOR_BYTES)));
using Words = uint32_t __attribute__((vector_size(TANDEM_VECTOR_BYTES)));
using Shorts = int16_t __attribute__((vector_size(TANDEM_VECTOR_BYTES)));
using Bytes = uint8_t __attribute__((vector_size(TANDEM_VECTOR_BYTES)));

template <class Value>
TANDEM_INLINE Value load(const void* from) {
  Value value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Value>
TANDEM_INLINE void store(void* to, Value value) {
  std::memcpy(to, &value, sizeof value);
}

// Reinterprets a vector's bits as another vector type.
template <class To, class From>
TANDEM_INLINE To as(From value) {
  return reinterpret_cast<To>(value);
}

// Subtracting zero keeps every value, -0 too, and compiles to a plain broadcast.
TANDEM_INLINE Floats splat(float value) { return value - Floats{}; }
TANDEM_INLINE Ints splat(int32_t value) { return value - Ints{}; }

// Broadcasts as an integer, because on Zen 4 a float broadcast competes with the multiplies.
TANDEM_INLINE Floats broadcast(const float* from) { return as<Floats>(splat(load<int32_t>(from))); }

}  // namespace tandem::cpu
