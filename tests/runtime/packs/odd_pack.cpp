// The portable kernels behind a table that is wrong, or unusual, in the way that ODDITY names.

#include <dlfcn.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tandem/kernel_pack.h"

namespace {

bool is(const char* oddity) { return std::strcmp(ODDITY, oddity) == 0; }

const tandem_pack& inner() {
  static const tandem_pack* const pack = [] {
    void* library = ::dlopen(TANDEM_PORTABLE_FILE, RTLD_NOW | RTLD_LOCAL);
    return reinterpret_cast<decltype(&tandem_pack_get)>(::dlsym(library, "tandem_pack_get"))();
  }();
  return *pack;
}

struct State {
  const tandem_op* op;
  void* kernel;
  pid_t thread;
};

int prepare(const tandem_op* op, tandem_kernel* kernel, tandem_error* error) {
  if (is("partial") && op->kind != TANDEM_OP_NORM) return TANDEM_UNSUPPORTED;
  const int status = inner().prepare(op, kernel, error);
  if (status != TANDEM_OK) return status;
  if (is("partial")) kernel->flags |= TANDEM_RUNS_OUTSIDE;
  kernel->state = new State{op, kernel->state, ::gettid()};
  return TANDEM_OK;
}

int64_t count_tasks(const void* state, const tandem_step* step, int32_t phase) {
  return inner().count_tasks(static_cast<const State*>(state)->kernel, step, phase);
}

void run(const void* state, const tandem_task* task) {
  const auto& [op, kernel, thread] = *static_cast<const State*>(state);
  if (is("partial") && ::gettid() != thread) std::abort();
  inner().run(kernel, task);
  if (task->index != 0 || op->outputs[0] == nullptr || op->outputs[0]->type != TANDEM_F32) return;
  float& first = *static_cast<float*>(op->outputs[0]->data);
  // Only a pack with its own numerics may differ in the last bits like this.
  if ((is("wrong_rope") || is("own_numerics")) && op->kind == TANDEM_OP_ROPE) first *= 1.0000002F;
  if (is("wrong_merge") && task->phase == 1 && task->step->rows == 1) first += 1;
  if (is("own_numerics_wrong") && op->kind == TANDEM_OP_NORM) first += 100;
  if (is("wrong_layout") && op->kind == TANDEM_OP_LINEAR && op->weights[0]->bits == 6 &&
      task->step->rows > TANDEM_Q8_CHUNK_ROWS)
    first += 1;
}

void destroy(void* state) {
  inner().destroy(static_cast<State*>(state)->kernel);
  delete static_cast<State*>(state);
}

[[maybe_unused]] tandem_pack make_table() {
  tandem_pack pack = inner();
  pack.name = ODDITY;
  pack.priority = 100;
  pack.prepare = prepare;
  pack.count_tasks = count_tasks;
  pack.run = run;
  pack.destroy = destroy;
  if (is("other_abi")) pack.abi_version = TANDEM_ABI_VERSION + 1;
  if (is("own_numerics") || is("own_numerics_wrong")) pack.numerics = "odd-1";
  if (is("other_device") || is("gpu_with_cpu_numerics")) {
    pack.device = is("other_device") ? TANDEM_DEVICE_CUDA + 1 : TANDEM_DEVICE_CUDA;
    if (is("other_device")) pack.numerics = "odd-1";
    pack.begin_step = [](const tandem_step*, tandem_error*) -> int { std::abort(); };
    pack.synchronize = [](tandem_error*) -> int { std::abort(); };
  }
  if (is("no_probe")) {
    // Imitate the table of a pack that predates describe_device.
    pack.size = offsetof(tandem_pack, describe_device);
    pack.describe_device = [](tandem_device_info*, tandem_error*) -> int { std::abort(); };
  }
  if (is("partial")) {
    pack.weight_bytes = nullptr;
    pack.write_tile = nullptr;
    // Imitate an older table, whose fields past its size must not be trusted.
    pack.size = offsetof(tandem_pack, begin_step);
    pack.synchronize = [](tandem_error*) -> int { std::abort(); };
  }
  return pack;
}

}  // namespace

extern "C" int a_function_that_no_library_has();

int tandem_pack_supported(tandem_error* error) {
#ifdef ODDITY_unresolved
  a_function_that_no_library_has();
#endif
  if (!is("unsupported")) return TANDEM_OK;
  std::snprintf(error->message, sizeof error->message, "this CPU lacks AVX-4096");
  return TANDEM_UNSUPPORTED;
}

#ifndef ODDITY_no_probe
int tandem_pack_abi_probe(const tandem_tensor* tensor, int64_t* elements, tandem_error* error) {
  if (is("unsupported")) __builtin_trap();  // A real pack's vector code would trap too.
  if (is("probe_fails")) {
    std::snprintf(error->message, sizeof error->message, "the argument is not a tensor");
    return TANDEM_FAILED;
  }
  // Imitate a pack built against a header in which the shape came before the rank.
  *elements = is("probe_miscounts") ? tensor->rank : tensor->shape[0];
  return TANDEM_OK;
}
#endif

#ifndef ODDITY_no_table
const tandem_pack* tandem_pack_get() {
  if (is("unsupported")) __builtin_trap();
  static const tandem_pack pack = make_table();
  return &pack;
}
#endif
