// The pack's function table.

#include <sys/mman.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "dense.h"
#include "known_ops.h"
#include "layout.h"

namespace tandem::cpu {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

// Large buffers are mapped: they take memory only where they are touched, in huge pages if the
// system has them.
int allocate(int64_t bytes, void** buffer, tandem_error* error) {
  if (bytes < kHugePage) {
    if (::posix_memalign(buffer, kCacheLine, bytes) == 0) return TANDEM_OK;
  } else {
    *buffer = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*buffer != MAP_FAILED) {
      ::madvise(*buffer, bytes, MADV_HUGEPAGE);
      return TANDEM_OK;
    }
  }
  std::snprintf(error->message, sizeof error->message, "the system refused %" PRId64 " bytes",
                bytes);
  return TANDEM_FAILED;
}

void release(void* buffer, int64_t bytes) {
  if (bytes < kHugePage) {
    std::free(buffer);
  } else {
    ::munmap(buffer, bytes);
  }
}

int copy(void* to, const void* from, int64_t bytes, tandem_error* /*error*/) {
  std::memcpy(to, from, bytes);
  return TANDEM_OK;
}

int64_t weight_bytes(const tandem_weight* weight) {
  const Layout* layout = is_understood(*weight) ? find_layout(*weight) : nullptr;
  return layout == nullptr ? 0 : layout->bytes(*weight);
}

int write_tile(const tandem_weight* weight, const tandem_weight_tile* tile,
               tandem_error* /*error*/) {
  find_layout(*weight)->write_tile(*weight, *tile);
  return TANDEM_OK;
}

Kernel* make_kernel(const tandem_op& op) {
  if (!is_understood(op)) return nullptr;
  switch (op.kind) {
    case TANDEM_OP_LINEAR:
      return prepare_linear(op);
    case TANDEM_OP_KV_WRITE:
      return prepare_kv_write(op);
    case TANDEM_OP_ATTENTION:
      if (op.keys == TANDEM_KEYS_FROM_ROWS) return prepare_row_attention(op);
      return op.keys == TANDEM_KEYS_FROM_PAGES ? prepare_attention(op)
                                               : prepare_image_attention(op);
    case TANDEM_OP_CONVOLVE:
      return prepare_convolution(op);
    case TANDEM_OP_GROUP_NORM:
      return prepare_group_norm(op);
    case TANDEM_OP_EXPERTS:
      return prepare_experts(op);
    case TANDEM_OP_DELTA_RULE:
      return prepare_delta_rule(op);
    case TANDEM_OP_CAUSAL_CONVOLVE:
      return prepare_causal_convolution(op);
    case TANDEM_OP_SELECTIVE_SCAN:
      return prepare_selective_scan(op);
    case TANDEM_OP_ENTRY_WRITE:
      return prepare_entry_write(op);
    case TANDEM_OP_ENTRY_ATTENTION:
      return prepare_entry_attention(op);
    case TANDEM_OP_INDEX_WRITE:
      return prepare_index_write(op);
    case TANDEM_OP_INDEX_SELECT:
      return prepare_index_select(op);
    default:
      return prepare_row_op(op);
  }
}

int prepare(const tandem_op* op, tandem_kernel* kernel, tandem_error* /*error*/) {
  Kernel* state = make_kernel(*op);
  if (state == nullptr) return TANDEM_UNSUPPORTED;
  kernel->state = state;
  kernel->phases = 1;
  state->describe(*kernel);
  return TANDEM_OK;
}

int64_t count_tasks(const void* state, const tandem_step* step, int32_t phase) {
  return static_cast<const Kernel*>(state)->count_tasks(*step, phase);
}

void run(const void* state, const tandem_task* task) {
  static_cast<const Kernel*>(state)->run(*task);
}

void destroy(void* state) { delete static_cast<Kernel*>(state); }

// GCC 12 sometimes returns with the upper halves of vector registers in use. On recent Intel cores,
// the host's code then pays hundreds of cycles at each change between SSE and AVX instructions.
template <auto kFunction, class... Arguments>
auto leaving_vectors_clean(Arguments... arguments) {
  struct Cleaner {
    ~Cleaner() {
#ifdef __AVX__
      asm volatile("vzeroupper" ::: "memory");
#endif
    }
  } const cleaner;
  return kFunction(arguments...);
}

constexpr tandem_pack make_pack() {
  tandem_pack pack{};
  pack.size = sizeof pack;
  pack.abi_version = TANDEM_ABI_VERSION;
  pack.name = TANDEM_PACK_NAME;
  pack.numerics = TANDEM_CPU_NUMERICS;
  pack.device = TANDEM_DEVICE_CPU;
  pack.priority = TANDEM_PACK_PRIORITY;
  pack.allocate = allocate;
  pack.release = release;
  pack.upload = copy;
  pack.download = copy;
  pack.weight_bytes = weight_bytes;
  pack.write_tile = leaving_vectors_clean<write_tile>;
  pack.prepare = leaving_vectors_clean<prepare>;
  pack.count_tasks = count_tasks;
  pack.run = leaving_vectors_clean<run>;
  pack.destroy = destroy;
  pack.multiply = leaving_vectors_clean<multiply>;
  pack.softmax = leaving_vectors_clean<softmax>;
  return pack;
}

// The table is a constant, so that none of this file's code runs when the library loads.
constexpr tandem_pack kPack = make_pack();

}  // namespace
}  // namespace tandem::cpu

int tandem_pack_abi_probe(const tandem_tensor* tensor, int64_t* elements, tandem_error* error) {
  if (tensor->size < sizeof(tandem_tensor) || tensor->rank < 0 || tensor->rank > 4) {
    std::snprintf(error->message, sizeof error->message,
                  "a tensor descriptor of %u bytes is not one that this pack can read",
                  tensor->size);
    return TANDEM_FAILED;
  }
  *elements = 1;
  for (int64_t axis = 0; axis < tensor->rank; ++axis) *elements *= tensor->shape[axis];
  return TANDEM_OK;
}

const tandem_pack* tandem_pack_get() { return &tandem::cpu::kPack; }
