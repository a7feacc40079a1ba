// The functions of CUDA's runtime that the pack calls.

#include <cuda_profiler_api.h>

#include <cstdio>
#include <cstring>
#include <utility>

#include "state.h"

namespace {

using stand_in::Call;
using stand_in::InCapture;

thread_local CUstream_st own_stream;

InCapture allowed_on(cudaStream_t stream) {
  return stream == cudaStreamPerThread ? InCapture::other_threads : InCapture::nobody;
}

template <class Handle>
cudaError_t destroy(std::list<Handle>& live, const Handle* handle) {
  return live.remove_if([&](const Handle& each) { return &each == handle; }) == 1
             ? cudaSuccess
             : cudaErrorInvalidValue;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
      return "the stand-in's driver is too old";
    case cudaErrorNoDevice:
      return "the stand-in has no device";
    case cudaErrorIllegalAddress:
      return "the stand-in's device is lost";
    case cudaErrorUnknown:
      return "the stand-in was told to fail";
    default:
      return "the stand-in refuses this call";
  }
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return Call("cudaGetDeviceCount").status;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const Call call("cudaGetDeviceProperties", InCapture::other_threads);
  std::snprintf(properties->name, sizeof properties->name, "Emulated GPU");
  properties->major = call.state.major;
  return device == 0 ? call.status : cudaErrorInvalidDevice;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Call call("cudaMemGetInfo", InCapture::other_threads);
  *free = call.state.arena.free_bytes();
  *total = call.state.arena.capacity();
  return call.status;
}

cudaError_t cudaMalloc(void** buffer, size_t bytes) {
  const Call call("cudaMalloc");
  if (call.status != cudaSuccess) return call.status;
  *buffer = call.state.arena.allocate(bytes);
  return *buffer != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

// The real function waits for the device first. A pack's host must not rely on that.
cudaError_t cudaFree(void* buffer) {
  const Call call("cudaFree");
  return call.state.arena.release(buffer) ? call.status : cudaErrorInvalidValue;
}

cudaError_t cudaHostAlloc(void** buffer, size_t bytes, unsigned /*flags*/) {
  const Call call("cudaHostAlloc");
  if (call.status != cudaSuccess) return call.status;
  std::vector memory(bytes, std::byte{0xFF});
  *buffer = memory.data();
  call.state.host_buffers[*buffer] = std::move(memory);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* buffer) {
  const Call call("cudaFreeHost");
  return call.state.host_buffers.erase(buffer) == 1 ? call.status : cudaErrorInvalidValue;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const Call call("cudaStreamCreateWithFlags");
  *stream = &call.state.stream;
  return flags == cudaStreamNonBlocking ? call.status : cudaErrorInvalidValue;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind direction,
                            cudaStream_t stream) {
  const Call call("cudaMemcpyAsync", allowed_on(stream));
  if (call.status != cudaSuccess) return call.status;
  const bool uploads = direction == cudaMemcpyHostToDevice;
  if (!call.state.arena.holds(uploads ? to : from, bytes) ||
      call.state.arena.covers(uploads ? from : to)) {
    return cudaErrorInvalidValue;
  }
  std::function<void()> copy = [=] { std::memcpy(to, from, bytes); };
  // The real function copies unpinned memory to a staging buffer at the time of the call.
  if (uploads && !call.state.host_buffers.contains(const_cast<void*>(from))) {
    copy = [to, staged = std::string(static_cast<const char*>(from), bytes)] {
      staged.copy(static_cast<char*>(to), staged.size());
    };
  }
  if (stream != cudaStreamPerThread) return call.state.queue(stream, std::move(copy));
  own_stream.work.push_back(std::move(copy));
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const Call call("cudaStreamSynchronize", allowed_on(stream));
  CUstream_st& which = stream == cudaStreamPerThread ? own_stream : *stream;
  if (call.status == cudaSuccess) call.state.drain(which);
  which.work.clear();
  return call.status;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const Call call("cudaStreamBeginCapture");
  if (call.status != cudaSuccess) return call.status;
  if (stream != &call.state.stream || mode != cudaStreamCaptureModeThreadLocal) {
    return cudaErrorInvalidValue;
  }
  call.state.capture = {std::this_thread::get_id(), {}};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Call call("cudaStreamEndCapture", InCapture::its_thread);
  *graph = nullptr;
  auto capture = std::exchange(call.state.capture, std::nullopt);
  if (call.status != cudaSuccess) return call.status;
  if (!capture || stream != &call.state.stream) return cudaErrorIllegalState;
  if (capture->spoiled) return cudaErrorStreamCaptureInvalidated;
  *graph = &call.state.graphs.emplace_back(std::move(capture->graph));
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  const Call call("cudaGraphInstantiateWithFlags");
  if (call.status != cudaSuccess) return call.status;
  *executable = &call.state.executables.emplace_back();
  (*executable)->work = graph->work;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const Call call("cudaGraphLaunch");
  if (call.status != cudaSuccess) return call.status;
  return call.state.queue(stream, [executable] {
    for (const auto& work : executable->work) work();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const Call call("cudaGraphDestroy");
  const cudaError_t status = destroy(call.state.graphs, graph);
  return status == cudaSuccess ? call.status : status;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  const Call call("cudaGraphExecDestroy");
  const cudaError_t status = destroy(call.state.executables, executable);
  return status == cudaSuccess ? call.status : status;
}

cudaError_t cudaProfilerStart() { return Call("cudaProfilerStart").status; }
cudaError_t cudaProfilerStop() { return Call("cudaProfilerStop").status; }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
