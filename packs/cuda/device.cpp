#include "device.h"

#include <cstdio>
#include <utility>

namespace tandem::cuda {
namespace {

constexpr int kOldestMajor = 8;

cudaDeviceProp read_properties() {
  cudaDeviceProp properties{};
  TANDEM_CHECKED(cudaGetDeviceProperties, &properties, 0);
  return properties;
}

cudaStream_t open_stream() {
  int count = 0;
  // With no driver, CUDA reports that the driver is too old. With no device, this call fails too.
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    const char* hint = status == cudaErrorInsufficientDriver ? " (or there is no driver)" : "";
    throw Failure(std::string(cudaGetErrorString(status)) + hint);
  }
  const cudaDeviceProp properties = read_properties();
  if (properties.major < kOldestMajor) {
    throw Failure(std::string(properties.name) + " has compute capability " +
                  std::to_string(properties.major) + "." + std::to_string(properties.minor) +
                  ", and 8.0 is needed");
  }
  cudaStream_t stream = nullptr;
  TANDEM_CHECKED(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
  return stream;
}

}  // namespace

Device::Device() : stream_(open_stream()), blas_(stream_), step_(stream_) {}

Device& Device::get() {
  static auto* const device = new Device;
  return *device;
}

void Device::defer_failure(const char* failure) {
  const std::lock_guard lock(failure_mutex_);
  if (!failure_) failure_ = failure;
}

void Device::throw_deferred_failure() {
  const std::lock_guard lock(failure_mutex_);
  if (failure_) throw Failure(*std::exchange(failure_, std::nullopt));
}

void Device::synchronize() {
  const cudaError_t status = cudaStreamSynchronize(stream_);
  throw_deferred_failure();
  check(status, "cudaStreamSynchronize");
}

void Device::begin_capture() {
  std::unique_lock lock(capture_mutex_);
  // Other threads keep copying weights and pages during a capture, which the global mode would
  // forbid.
  TANDEM_CHECKED(cudaStreamBeginCapture, stream_, cudaStreamCaptureModeThreadLocal);
  lock.release();
}

cudaGraphExec_t Device::end_capture() {
  const std::lock_guard lock(capture_mutex_, std::adopt_lock);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(stream_, &graph);
  try {
    throw_deferred_failure();
    check(ended, "cudaStreamEndCapture");
    TANDEM_CHECKED(cudaGraphInstantiateWithFlags, &executable, graph, 0);
    TANDEM_CHECKED(cudaGraphDestroy, std::exchange(graph, nullptr));
  } catch (const Failure&) {
    if (graph != nullptr) TANDEM_CHECKED(cudaGraphDestroy, graph);
    if (executable != nullptr) TANDEM_CHECKED(cudaGraphExecDestroy, executable);
    throw;
  }
  return executable;
}

void describe_device(tandem_device_info& info) {
  const cudaDeviceProp properties = read_properties();
  std::snprintf(info.name, sizeof info.name, "%.120s", properties.name);
  std::snprintf(info.runtime_version, sizeof info.runtime_version, "%d.%d", CUDART_VERSION / 1000,
                CUDART_VERSION % 1000 / 10);
  size_t free = 0;
  size_t total = 0;
  TANDEM_CHECKED(cudaMemGetInfo, &free, &total);
  info.free_bytes = static_cast<int64_t>(free);
  info.total_bytes = static_cast<int64_t>(total);
}

}  // namespace tandem::cuda
