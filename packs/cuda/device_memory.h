#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace tandem::cuda {

// If there is too little, the Failure says how much there is.
void* allocate_on_device(int64_t bytes);

// Complete on return. It takes the calling thread's own stream, so it waits for no step.
void copy_now(void* to, const void* from, int64_t bytes, cudaMemcpyKind direction);

}  // namespace tandem::cuda
