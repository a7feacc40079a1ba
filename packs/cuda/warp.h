#pragma once

// What all kernels share: their launch, and a warp's reductions and rounding.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>

#include "device.h"
#include "kernel.h"

namespace tandem::cuda {

// A kernel declares its most threads per block, and takes one struct, which it reads in place.
#define TANDEM_KERNEL(...) __global__ void __launch_bounds__(__VA_ARGS__)
#define TANDEM_ARGUMENTS(Type) const __grid_constant__ Type

template <class Arguments>
void launch(void (*kernel)(Arguments), dim3 grid, int threads, const Arguments& arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(threads);
  config.stream = Device::get().stream();
  TANDEM_CHECKED(cudaLaunchKernelEx, &config, kernel, arguments);
}

inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int lane_index() { return thread_index() % kWarp; }
__device__ inline int warp_index() { return thread_index() / kWarp; }
// Returns this thread's index along the grid's first axis.
__device__ inline int index_in_grid() {
  return static_cast<int>(blockIdx.x * blockDim.x) + thread_index();
}

__device__ inline float warp_sum(float value) {
#pragma unroll
  for (int apart = kWarp / 2; apart > 0; apart /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, apart);
  }
  return value;
}

__device__ inline float warp_max(float value) {
#pragma unroll
  for (int apart = kWarp / 2; apart > 0; apart /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, apart));
  }
  return value;
}

struct Rounded {
  int code;
  float scale;
};

// Quantises the warp's 32 values to [-127, 127], as the CPU packs do. Magnitudes are compared as
// integers, where NaN is the largest. A NaN then reaches the scale, and is not hidden.
__device__ inline Rounded round_in_warp(float value) {
  const float largest =
      __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(value) & 0x7FFFFFFFU));
  const bool has_codes = largest > 1e-30F && largest < INFINITY;
  return {has_codes ? __float2int_rn(value * (127.0F / largest)) : 0, largest / 127.0F};
}

__device__ inline float from_f16(uint32_t bits) {
  __half_raw raw;
  raw.x = static_cast<uint16_t>(bits);
  return __half2float(__half(raw));
}
__device__ inline uint16_t to_f16(float value) { return __half_raw(__float2half_rn(value)).x; }
__device__ inline float from_bf16(uint32_t bits) { return __uint_as_float(bits << 16); }
__device__ inline uint16_t to_bf16(float value) {
  return __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
}

__device__ inline int signed_byte(uint32_t word, int index) {
  return static_cast<int8_t>(word >> (8 * index));
}

// Loads through the read-only cache, so use it only for memory that the kernel does not write.
template <class Value>
__device__ inline Value fetch(const char* start, int index) {
  return __ldg(reinterpret_cast<const Value*>(start) + index);
}

}  // namespace tandem::cuda
