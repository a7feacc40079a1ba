#include "state.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "stand_in.h"
#include "threads.h"

namespace stand_in {
namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

bool is_allowed(const State::Capture& capture, InCapture allowed) {
  const bool is_own = capture.thread == std::this_thread::get_id();
  return allowed == (is_own ? InCapture::its_thread : InCapture::other_threads);
}

// Linux puts heaps, stacks and mappings at high addresses, which two adjacent counts rarely
// resemble.
bool is_host_address(uintptr_t word) {
  const auto page = static_cast<uintptr_t>(::getpagesize());
  unsigned char resident = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* start = reinterpret_cast<void*>(word / page * page);
  return word >= uintptr_t{1} << 46 && !State::get().arena.covers(start) &&
         ::mincore(start, 1, &resident) == 0;
}

}  // namespace

State::State()
    : arena(std::stoull(setting("CUDA_STAND_IN_MIB", "1024")) << 20),
      major(std::stoi(setting("CUDA_STAND_IN_MAJOR", "8"))),
      log(setting("CUDA_STAND_IN_LOG", ""), std::ios::app),
      lost_marker(setting("CUDA_STAND_IN_LOST", "")) {
  const std::string failure = setting("CUDA_STAND_IN_FAIL", "");
  if (const size_t colon = failure.find(':'); colon != std::string::npos) {
    failing_name = failure.substr(0, colon);
    failing_status = static_cast<cudaError_t>(std::stoi(failure.substr(colon + 1)));
  }
}

State& State::get() {
  static auto* const state = new State;
  return *state;
}

void State::record(const std::string& call) {
  calls.push_back(call);
  if (log.is_open()) log << call << '\n' << std::flush;
}

cudaError_t State::queue(cudaStream_t to, std::function<void()> work) {
  if (to != &stream) return cudaErrorInvalidResourceHandle;
  (capture ? capture->graph : stream).work.push_back(std::move(work));
  return cudaSuccess;
}

void State::drain(CUstream_st& which) const {
  if (which.work.empty()) return;
  arena.open([&] {
    for (const auto& work : std::exchange(which.work, {})) work();
  });
}

Call::Call(const char* name, InCapture allowed) : state(State::get()), lock_(state.mutex) {
  state.record(name);
  if (state.capture && !is_allowed(*state.capture, allowed)) {
    state.record("forbidden");
    state.capture->spoiled = true;
    status = cudaErrorStreamCaptureUnsupported;
  } else if (state.lost ||
             (!state.lost_marker.empty() && ::access(state.lost_marker.c_str(), F_OK) == 0)) {
    status = cudaErrorIllegalAddress;
  } else if (state.failing_name == name || state.calls_until_failure == 0) {
    state.failing_name.clear();
    state.has_failed = true;
    status = state.failing_status;
  }
  if (state.calls_until_failure >= 0) --state.calls_until_failure;
}

std::vector<std::string> take_calls() {
  const std::lock_guard lock(State::get().mutex);
  return std::exchange(State::get().calls, {});
}

void fail_after(int calls) {
  const std::lock_guard lock(State::get().mutex);
  State::get().calls_until_failure = calls;
  State::get().has_failed = false;
}

bool has_failed() {
  const std::lock_guard lock(State::get().mutex);
  return State::get().has_failed;
}

void set_lost(bool lost) {
  const std::lock_guard lock(State::get().mutex);
  State::get().lost = lost;
}

int live_objects() {
  State& state = State::get();
  const std::lock_guard lock(state.mutex);
  return static_cast<int>(state.arena.allocations() + state.host_buffers.size() +
                          state.graphs.size() + state.executables.size());
}

size_t free_bytes() {
  const std::lock_guard lock(State::get().mutex);
  return State::get().arena.free_bytes();
}

cudaError_t launch_kernel(dim3 grid, dim3 block, cudaStream_t stream,
                          std::function<void()> thread) {
  const Call call("cudaLaunchKernelEx", InCapture::its_thread);
  if (call.status != cudaSuccess) return call.status;
  if (std::min({grid.x, grid.y, grid.z, block.x}) == 0 || std::max(grid.y, grid.z) > 65535 ||
      block.x > 1024) {
    return cudaErrorInvalidConfiguration;
  }
  return call.state.queue(stream,
                          [=, thread = std::move(thread)] { run_grid(grid, block, thread); });
}

void refuse_host_addresses(std::span<const std::byte> arguments) {
  for (size_t at = 0; at + sizeof(uintptr_t) <= arguments.size(); at += sizeof(uintptr_t)) {
    uintptr_t word = 0;
    std::memcpy(&word, &arguments[at], sizeof word);
    if (is_host_address(word)) fault("a kernel's argument points to host memory");
  }
}

}  // namespace stand_in
