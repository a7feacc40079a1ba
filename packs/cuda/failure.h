#pragma once

// Inside the pack a failure is an exception. pack.cpp turns it into a status.

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace tandem::cuda {

class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Every status from the CUDA runtime goes through this check.
inline void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw Failure(std::string(call) + ": " + cudaGetErrorString(status));
}

}  // namespace tandem::cuda

#define TANDEM_CHECKED(function, ...) ::tandem::cuda::check(function(__VA_ARGS__), #function)
