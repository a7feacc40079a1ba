#pragma once

// A stand-in for CUDA's runtime, cuBLAS and Nsight, with one emulated device. It is stricter than
// they are:
//
// - Queued work runs only when someone waits for its stream.
// - The host cannot touch device memory, and a kernel's argument may not point to the host's.
// - New memory holds NaN, and under ASan its surroundings are poisoned.
// - During a capture, any call but a launch fails and spoils it. Other threads may still copy.
//
// A test of the whole program steers it by the environment:
//
//   CUDA_STAND_IN_LOG=FILE          gets a line for each of calls()
//   CUDA_STAND_IN_FAIL=NAME:STATUS  makes that function's first call fail
//   CUDA_STAND_IN_LOST=FILE         makes every call fail while that file exists
//   CUDA_STAND_IN_MIB=N             is the device's memory, by default 1024
//   CUDA_STAND_IN_MAJOR=N           is its compute capability, by default 8
//   NVTX_INJECTION64_PATH           is this library, for calls() to have the ranges

#include <cuda_runtime_api.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace stand_in {

// Returns the names of the functions that were called since the last take_calls(). A range appears
// as "range LABEL" and then "range ended". A call that a capture forbids is followed by
// "forbidden".
std::vector<std::string> take_calls();

// Makes one call fail, after `calls` others. has_failed() is true once it has.
void fail_after(int calls);
bool has_failed();
// While the device is lost, every call fails, as after a kernel's fault.
void set_lost(bool lost);

// Counts the live allocations, on the device and on the host, and the live graphs.
int live_objects();
size_t free_bytes();

// The emulated cuda_runtime.h launches kernels through this.
cudaError_t launch_kernel(dim3 grid, dim3 block, cudaStream_t stream, std::function<void()> thread);
void refuse_host_addresses(std::span<const std::byte> arguments);

}  // namespace stand_in
