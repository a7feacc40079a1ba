#include "blas.h"

#include <cublas_v2.h>
#include <dlfcn.h>

#include <type_traits>

#include "device_memory.h"
#include "failure.h"

namespace tandem::cuda {
namespace {

// NVIDIA recommends this size for Hopper. With it, cuBLAS allocates nothing during a capture.
constexpr size_t kBlasWorkspaceBytes = size_t{32} << 20;

void* open_cublas() {
  // Tries the system's cuBLAS first, and then that of the toolkit that built the pack.
  void* library = ::dlopen(TANDEM_CUBLAS_NAME, RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) return library;
  const std::string reason = ::dlerror();
  library = ::dlopen(TANDEM_CUBLAS_FOLDER "/" TANDEM_CUBLAS_NAME, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Failure(reason + ". Install cuBLAS, or set LD_LIBRARY_PATH");
  return library;
}

// Looks up a function, with the type that the header declares for it.
#define TANDEM_FIND(function) find<decltype(function)>(#function)

using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                            const void*, const void*, cudaDataType, int, const void*, cudaDataType,
                            int, const void*, void*, cudaDataType, int, cublasComputeType_t,
                            cublasGemmAlgo_t);
// The header overloads this function, so its type is spelled out, and checked here.
static_assert(std::is_pointer_v<decltype(static_cast<Gemm*>(cublasGemmEx))>);

}  // namespace

struct Blas::Library {
  template <class Function>
  Function* find(const char* name) const {
    void* symbol = ::dlsym(file, name);
    if (symbol == nullptr) throw Failure(std::string(TANDEM_CUBLAS_NAME " lacks ") + name);
    return reinterpret_cast<Function*>(symbol);
  }

  void check(cublasStatus_t status, const char* call) const {
    if (status != CUBLAS_STATUS_SUCCESS) throw Failure(std::string(call) + ": " + text_of(status));
  }

  void* file = open_cublas();
  decltype(&cublasGetStatusString) text_of = TANDEM_FIND(cublasGetStatusString);
  Gemm* gemm = find<Gemm>("cublasGemmEx");
  cublasHandle_t handle = nullptr;
};

Blas::Blas(cudaStream_t stream) : library_(std::make_unique<Library>()) {
  Library& blas = *library_;
  blas.check(blas.TANDEM_FIND(cublasCreate_v2)(&blas.handle), "cublasCreate");
  // The order matters, because setting the stream resets the workspace.
  blas.check(blas.TANDEM_FIND(cublasSetStream_v2)(blas.handle, stream), "cublasSetStream");
  blas.check(blas.TANDEM_FIND(cublasSetWorkspace_v2)(
                 blas.handle, allocate_on_device(kBlasWorkspaceBytes), kBlasWorkspaceBytes),
             "cublasSetWorkspace");
}

Blas::~Blas() = default;

// cuBLAS is column-major, so it sees each of our matrices transposed.
void Blas::multiply(const Product& product) const {
  const float one = 1;
  const float zero = 0;
  library_->check(
      library_->gemm(library_->handle, CUBLAS_OP_T, CUBLAS_OP_N, product.channels, product.rows,
                     product.columns, &one, product.weights, product.type, product.columns,
                     product.inputs, product.type, product.columns, &zero, product.out, CUDA_R_32F,
                     product.out_stride, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
      "cublasGemmEx");
}

}  // namespace tandem::cuda
