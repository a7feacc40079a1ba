#pragma once

#include <cuda_runtime_api.h>
#include <library_types.h>

#include <memory>

namespace tandem::cuda {

// out[row][channel] = the sum over columns of inputs[row][column] * weights[channel][column].
struct Product {
  const void* weights;
  const void* inputs;
  cudaDataType type;  // The type of the inputs and the weights. The sums are f32.
  float* out;
  int out_stride;
  int rows;
  int channels;
  int columns;
};

// cuBLAS is opened only once there is a device. So the pack loads anywhere, and can say why it
// cannot run.
class Blas {
 public:
  explicit Blas(cudaStream_t stream);
  ~Blas();

  void multiply(const Product& product) const;

 private:
  struct Library;
  std::unique_ptr<Library> library_;
};

}  // namespace tandem::cuda
