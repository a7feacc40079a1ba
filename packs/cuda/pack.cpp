// The pack's entry points and its function table. No exception escapes them.

#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>

#include "device.h"
#include "device_memory.h"
#include "kernel.h"
#include "layout.h"
#include "offers.h"

namespace tandem::cuda {
namespace {

template <class Work>
int reporting(tandem_error* error, const Work& work) {
  try {
    work();
    return TANDEM_OK;
  } catch (const std::exception& failure) {
    std::snprintf(error->message, sizeof error->message, "%s", failure.what());
    return TANDEM_FAILED;
  }
}

// Wraps a call that returns no status. The next step reports its failure.
template <class Work>
void reporting_later(const Work& work) {
  tandem_error error{};
  if (reporting(&error, work) != TANDEM_OK) Device::get().defer_failure(error.message);
}

template <class Work>
auto outside_capture(const Work& work) {
  return [&work] {
    const auto lock = Device::get().outside_capture();
    work();
  };
}

KernelPtr make_kernel(const tandem_op& op) {
  switch (op.kind) {
    case TANDEM_OP_EMBED:
      return prepare_embed(op);
    case TANDEM_OP_NORM:
      return prepare_norm(op);
    case TANDEM_OP_LINEAR:
      return prepare_linear(op);
    case TANDEM_OP_KV_WRITE:
      return prepare_kv_write(op);
    case TANDEM_OP_ATTENTION:
      return prepare_attention(op);
    default:
      return prepare_row_op(op);
  }
}

constexpr void offer_memory(tandem_pack& pack) {
  pack.allocate = [](int64_t bytes, void** buffer, tandem_error* error) {
    return reporting(error, outside_capture([&] { *buffer = allocate_on_device(bytes); }));
  };
  pack.release = [](void* buffer, int64_t /*bytes*/) {
    reporting_later(outside_capture([&] { TANDEM_CHECKED(cudaFree, buffer); }));
  };
  pack.allocate_host = [](int64_t bytes, void** buffer, tandem_error* error) {
    return reporting(error, outside_capture([&] {
                       TANDEM_CHECKED(cudaHostAlloc, buffer, bytes, cudaHostAllocDefault);
                     }));
  };
  pack.release_host = [](void* buffer, int64_t /*bytes*/) {
    reporting_later(outside_capture([&] { TANDEM_CHECKED(cudaFreeHost, buffer); }));
  };
  pack.upload = [](void* device, const void* host, int64_t bytes, tandem_error* error) {
    return reporting(error, [&] { copy_now(device, host, bytes, cudaMemcpyHostToDevice); });
  };
  pack.download = [](void* host, const void* device, int64_t bytes, tandem_error* error) {
    return reporting(error, [&] { copy_now(host, device, bytes, cudaMemcpyDeviceToHost); });
  };
  pack.describe_device = [](tandem_device_info* info, tandem_error* error) {
    return reporting(error, [&] { describe_device(*info); });
  };
}

constexpr void offer_weights(tandem_pack& pack) {
  pack.weight_bytes = [](const tandem_weight* weight) -> int64_t {
    return is_offered(*weight) ? layout_of(*weight)->row_bytes * padded(weight->rows) : 0;
  };
  pack.write_tile = [](const tandem_weight* weight, const tandem_weight_tile* tile,
                       tandem_error* error) {
    return reporting(error, [&] {
      std::vector<uint8_t> rows;
      repack_tile(*weight, *tile, rows);
      copy_now(static_cast<char*>(weight->data) + tile->index * rows.size(), rows.data(),
               std::ssize(rows), cudaMemcpyHostToDevice);
    });
  };
}

constexpr void offer_ops(tandem_pack& pack) {
  pack.prepare = [](const tandem_op* op, tandem_kernel* kernel, tandem_error* error) -> int {
    if (!is_offered(*op)) return TANDEM_UNSUPPORTED;
    return reporting(error, [&] {
      KernelPtr state = make_kernel(*op);
      kernel->flags = TANDEM_RUNS_OUTSIDE;
      kernel->phases = 1;
      kernel->workspace_bytes = state->workspace_bytes();
      kernel->state = state.release();
    });
  };
  pack.count_tasks = [](const void* state, const tandem_step* step, int32_t /*phase*/) -> int64_t {
    return static_cast<const Kernel*>(state)->rows(*step) > 0 ? 1 : 0;
  };
  pack.run = [](const void* state, const tandem_task* task) {
    reporting_later([&] { static_cast<const Kernel*>(state)->queue(*task); });
  };
  pack.destroy = [](void* state) { delete static_cast<Kernel*>(state); };
}

constexpr void offer_queue(tandem_pack& pack) {
  pack.begin_step = [](const tandem_step* step, tandem_error* error) {
    return reporting(error, [&] { Device::get().step().begin(*step); });
  };
  pack.synchronize = [](tandem_error* error) {
    return reporting(error, [] { Device::get().synchronize(); });
  };
  pack.capture_begin = [](tandem_error* error) {
    return reporting(error, [] { Device::get().begin_capture(); });
  };
  pack.capture_end = [](void** graph, tandem_error* error) {
    return reporting(error, [&] { *graph = Device::get().end_capture(); });
  };
  pack.launch = [](void* graph, tandem_error* error) {
    return reporting(error, [&] {
      TANDEM_CHECKED(cudaGraphLaunch, static_cast<cudaGraphExec_t>(graph), Device::get().stream());
    });
  };
  pack.destroy_graph = [](void* graph) {
    reporting_later(outside_capture(
        [&] { TANDEM_CHECKED(cudaGraphExecDestroy, static_cast<cudaGraphExec_t>(graph)); }));
  };
}

constexpr void offer_profiling(tandem_pack& pack) {
  pack.profiler_start = [](tandem_error* error) {
    return reporting(error, outside_capture([] { TANDEM_CHECKED(cudaProfilerStart, ); }));
  };
  pack.profiler_stop = [](tandem_error* error) {
    return reporting(error, outside_capture([] { TANDEM_CHECKED(cudaProfilerStop, ); }));
  };
  // These use start and end, not push and pop, because the thread that stops a profile ends the
  // range of the current step.
  pack.range_begin = [](const char* label) -> uint64_t { return nvtxRangeStartA(label); };
  pack.range_end = [](uint64_t range) { nvtxRangeEnd(range); };
}

constexpr tandem_pack make_pack() {
  tandem_pack pack{};
  pack.size = sizeof pack;
  pack.abi_version = TANDEM_ABI_VERSION;
  pack.name = "cuda";
  pack.numerics = "cuda-1";
  pack.device = TANDEM_DEVICE_CUDA;
  offer_memory(pack);
  offer_weights(pack);
  offer_ops(pack);
  offer_queue(pack);
  offer_profiling(pack);
  return pack;
}

constexpr tandem_pack kPack = make_pack();

}  // namespace
}  // namespace tandem::cuda

int tandem_pack_supported(tandem_error* error) {
  const int status = tandem::cuda::reporting(error, [] { tandem::cuda::Device::get(); });
  return status == TANDEM_OK ? TANDEM_OK : TANDEM_UNSUPPORTED;
}

int tandem_pack_abi_probe(const tandem_tensor* tensor, int64_t* elements, tandem_error* error) {
  return tandem::cuda::reporting(error, [&] {
    if (tensor->size < sizeof *tensor || tensor->rank < 0 || tensor->rank > 4) {
      throw tandem::cuda::Failure("it cannot read this host's tensor descriptors");
    }
    *elements = 1;
    for (int64_t axis = 0; axis < tensor->rank; ++axis) *elements *= tensor->shape[axis];
  });
}

const tandem_pack* tandem_pack_get() { return &tandem::cuda::kPack; }
