#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "blas.h"
#include "failure.h"
#include "step.h"

namespace tandem::cuda {

// The first visible GPU, with the one stream that steps run on. Methods throw a Failure.
class Device {
 public:
  // Starts CUDA on the first call that succeeds. The device then lasts as long as the process,
  // since the runtime may be gone before a destructor would run.
  static Device& get();

  [[nodiscard]] cudaStream_t stream() const { return stream_; }
  [[nodiscard]] const Blas& blas() const { return blas_; }
  [[nodiscard]] StepArrays& step() { return step_; }

  // Waits for the stream, and throws the first deferred failure, if there is one.
  void synchronize();
  // Stores the failure of a call that cannot report one, until synchronize() or end_capture().
  void defer_failure(const char* failure);

  void begin_capture();
  cudaGraphExec_t end_capture();
  // Some calls wait for the whole device, which would invalidate another thread's capture.
  [[nodiscard]] auto outside_capture() { return std::unique_lock(capture_mutex_); }

 private:
  Device();
  void throw_deferred_failure();

  cudaStream_t stream_;
  Blas blas_;
  StepArrays step_;
  std::recursive_mutex capture_mutex_;
  std::mutex failure_mutex_;
  std::optional<std::string> failure_;
};

void describe_device(tandem_device_info& info);

}  // namespace tandem::cuda
