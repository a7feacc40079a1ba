#pragma once

// Takes the place of the toolkit's header, so that a C++ compiler accepts the kernels as they are.
// Types and the runtime's declarations stay the toolkit's own.

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.
#include <cuda_runtime_api.h>
#include <vector_functions.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "../stand_in/stand_in.h"
#include "../stand_in/threads.h"

#undef __grid_constant__
#undef __launch_bounds__
#undef __shared__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static  // Blocks run one after another.

using stand_in::blockDim;
using stand_in::blockIdx;
using stand_in::gridDim;
using stand_in::threadIdx;
using std::max;
using std::min;

inline void __syncthreads(int line = __builtin_LINE()) { stand_in::meet_block(line); }

inline float __shfl_xor_sync(unsigned mask, float value, int apart, int line = __builtin_LINE()) {
  const auto& values = stand_in::meet_warp(mask, std::bit_cast<uint32_t>(value), line);
  return std::bit_cast<float>(values.at((threadIdx.x % stand_in::kLanes) ^ apart));
}

inline unsigned __reduce_max_sync(unsigned mask, unsigned value, int line = __builtin_LINE()) {
  return std::ranges::max(stand_in::meet_warp(mask, value, line));
}

inline int __reduce_add_sync(unsigned mask, int value, int line = __builtin_LINE()) {
  const auto& values = stand_in::meet_warp(mask, value, line);
  return static_cast<int>(std::reduce(values.begin(), values.end()));
}

// A device faults on a value that is not aligned to its size.
template <class Value>
Value __ldg(const Value* address) {
  if (reinterpret_cast<uintptr_t>(address) % sizeof(Value) != 0) stand_in::fault("misaligned load");
  return *address;
}

inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  }
  return sum;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= static_cast<unsigned>(bytes >> (8 * (selector >> (4 * i) & 7)) & 0xFF) << (8 * i);
  }
  return result;
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline int __float2int_rn(float value) { return static_cast<int>(std::lrint(value)); }
// NOLINTEND(bugprone-reserved-identifier)

// The argument is copied at the call, as the runtime does.
template <class Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments),
                               const Arguments& arguments) {
#if __has_builtin(__builtin_clear_padding)
  // Padding may hold an old address. In a long array of structs, GCC 12 clears the wrong bytes.
  if constexpr (sizeof arguments <= 256) {
    Arguments fields = arguments;
    __builtin_clear_padding(&fields);
    stand_in::refuse_host_addresses(std::as_bytes(std::span(&fields, 1)));
  }
#endif
  return stand_in::launch_kernel(config->gridDim, config->blockDim, config->stream,
                                 [kernel, arguments] { kernel(arguments); });
}
