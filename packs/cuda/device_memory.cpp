#include "device_memory.h"

#include "failure.h"

namespace tandem::cuda {
namespace {

std::string mebibytes(size_t bytes) {
  return std::to_string((bytes + (1 << 20) - 1) >> 20) + " MiB";
}

}  // namespace

void* allocate_on_device(int64_t bytes) {
  void* buffer = nullptr;
  const cudaError_t status = cudaMalloc(&buffer, bytes);
  if (status == cudaErrorMemoryAllocation) {
    size_t free = 0;
    size_t total = 0;
    TANDEM_CHECKED(cudaMemGetInfo, &free, &total);
    throw Failure("the GPU is out of memory: " + mebibytes(bytes) + " more are needed, and " +
                  mebibytes(free) + " of its " + mebibytes(total) +
                  " are free. Lower --kv-memory, try --weights q4, or stop other programs on it");
  }
  check(status, "cudaMalloc");
  return buffer;
}

void copy_now(void* to, const void* from, int64_t bytes, cudaMemcpyKind direction) {
  TANDEM_CHECKED(cudaMemcpyAsync, to, from, bytes, direction, cudaStreamPerThread);
  TANDEM_CHECKED(cudaStreamSynchronize, cudaStreamPerThread);
}

}  // namespace tandem::cuda
