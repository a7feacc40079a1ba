#include "offers.h"

#include <algorithm>
#include <optional>

#include "kernel.h"
#include "layout.h"

namespace tandem::cuda {
namespace {

template <class Struct>
bool ends_in_zeros(const Struct& value) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(&value);
  return value.size >= sizeof value &&
         std::count(bytes + sizeof value, bytes + value.size, 0) + sizeof value == value.size;
}

// The most operands of each kind that an op takes, and the flags that it allows.
struct Operands {
  int inputs;
  int outputs;
  int vectors;
  int weights;
  uint32_t flags = TANDEM_OUTPUT_ROWS;
};

std::optional<Operands> operands_of(uint32_t kind) {
  switch (kind) {
    case TANDEM_OP_EMBED:
      return {{0, 1, 0, 1, TANDEM_BY_POSITION}};
    case TANDEM_OP_SELECT_ROWS:
    case TANDEM_OP_ACTIVATE:
    case TANDEM_OP_QUANTIZE:
    case TANDEM_OP_SLICE:
      return {{1, 1, 0, 0}};
    case TANDEM_OP_ADD:
    case TANDEM_OP_MULTIPLY:
    case TANDEM_OP_CONCATENATE:
    case TANDEM_OP_ROPE:
      return {{2, 1, 0, 0}};
    case TANDEM_OP_SCALE:
      return {{1, 1, 0, 0, TANDEM_OUTPUT_ROWS | TANDEM_CAPPED}};
    case TANDEM_OP_NORM:
      return {{1, 1, 2, 0, TANDEM_OUTPUT_ROWS | TANDEM_CENTER}};
    case TANDEM_OP_LINEAR:
      return {{2, 4, 4, 4, TANDEM_OUTPUT_ROWS | TANDEM_GATED}};
    case TANDEM_OP_ROPE_TABLE:
      return {{0, 1, 1, 0, 0}};
    case TANDEM_OP_KV_WRITE:
      return {{3, 0, 1, 0, 0}};
    case TANDEM_OP_ATTENTION:
      return {{2, 1, 2, 0, TANDEM_SKIP_FIRST}};
    default:
      return std::nullopt;
  }
}

bool takes(const tandem_tensor* tensor, bool expected, bool may_be_q8) {
  return tensor == nullptr ||
         (expected && ends_in_zeros(*tensor) && tensor->rank <= 2 &&
          (tensor->type == TANDEM_F32 || (may_be_q8 && tensor->type == TANDEM_Q8)));
}

bool takes(const tandem_kv_layer& kv) {
  return ends_in_zeros(kv) && kv.head_dim <= kMaxHeadDim &&
         (kv.type == TANDEM_F32 || kv.type == TANDEM_F16 || kv.type == TANDEM_Q8);
}

bool scales_heads(const tandem_op& op) {
  if (op.kind != TANDEM_OP_MULTIPLY) return false;
  const int64_t factors = op.inputs[1]->shape[1];
  return factors != 1 && factors != op.inputs[0]->shape[1];
}

}  // namespace

bool is_offered(const tandem_weight& weight) {
  return ends_in_zeros(weight) && weight.reserved == 0 && weight.adapter_slot == 0 &&
         weight.halvings >= 0 && weight.halvings <= (weight.type == TANDEM_INT ? 30 : 0) &&
         layout_of(weight).has_value();
}

bool is_offered(const tandem_op& op) {
  if (!ends_in_zeros(op) || op.params != nullptr || op.cap != 0 || op.reserved != 0) return false;
  const std::optional<Operands> most = operands_of(op.kind);
  if (!most || scales_heads(op)) return false;
  const bool linear = op.kind == TANDEM_OP_LINEAR;
  const bool writes_blocks =
      op.kind != TANDEM_OP_EMBED && (op.kind != TANDEM_OP_NORM || op.head_dim == 0);
  for (int i = 0; i < TANDEM_MAX_OPERANDS; ++i) {
    if (!takes(op.inputs[i], i < most->inputs, linear && i == 0) ||
        !takes(op.outputs[i], i < most->outputs, writes_blocks) ||
        !takes(op.vectors[i], i < most->vectors, false)) {
      return false;
    }
    const tandem_weight* weight = op.weights[i];
    if (weight == nullptr) continue;
    if (i >= most->weights || !is_offered(*weight) ||
        (linear && (weight->type == TANDEM_INT) != (op.inputs[0]->type == TANDEM_Q8))) {
      return false;
    }
  }
  const bool activates = linear || op.kind == TANDEM_OP_ACTIVATE;
  return (op.flags & ~most->flags) == 0 && op.keys == TANDEM_KEYS_FROM_PAGES &&
         op.mask <= TANDEM_MASK_CAUSAL_BLOCK && op.delta == nullptr &&
         op.activation <= (activates ? TANDEM_SIGMOID : TANDEM_IDENTITY) &&
         (op.kv == nullptr || takes(*op.kv));
}

}  // namespace tandem::cuda
