#pragma once

// What the stand-in's functions share.

#include <cuda_runtime_api.h>

#include <fstream>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "arena.h"

// The runtime's handles point to these.
struct CUstream_st {
  std::vector<std::function<void()>> work;
};
struct CUgraph_st : CUstream_st {};
struct CUgraphExec_st : CUstream_st {};

namespace stand_in {

struct State {
  static State& get();

  void record(const std::string& call);
  // Queues work on a stream, or adds it to the capture if the stream is capturing.
  cudaError_t queue(cudaStream_t to, std::function<void()> work);
  void drain(CUstream_st& which) const;

  std::mutex mutex;
  Arena arena;
  int major;
  CUstream_st stream;  // Only this one stream can be created.
  std::map<void*, std::vector<std::byte>> host_buffers;
  std::list<CUgraph_st> graphs;
  std::list<CUgraphExec_st> executables;

  struct Capture {
    std::thread::id thread;
    CUgraph_st graph;
    bool spoiled = false;
  };
  std::optional<Capture> capture;

  std::vector<std::string> calls;
  std::ofstream log;
  std::string failing_name;
  cudaError_t failing_status = cudaErrorUnknown;
  int calls_until_failure = -1;
  bool has_failed = false;
  bool lost = false;
  std::string lost_marker;

 private:
  State();
};

// Who may make a call during a capture.
enum class InCapture : uint8_t { nobody, other_threads, its_thread };

// Locks the state for one API call. That call must return `status` unless it is cudaSuccess.
class Call {
 public:
  explicit Call(const char* name, InCapture allowed = InCapture::nobody);

  State& state;
  cudaError_t status = cudaSuccess;

 private:
  std::lock_guard<std::mutex> lock_;
};

}  // namespace stand_in
