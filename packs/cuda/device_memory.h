#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace tandem::cuda {

// If there is too little memory, the Failure says how much is free.
void* allocate_on_device(int64_t bytes);

// The copy is complete on return. It uses the calling thread's own stream, so it waits for no step.
void copy_now(void* to, const void* from, int64_t bytes, cudaMemcpyKind direction);

}  // namespace tandem::cuda
