#include "known_ops.h"

#include <algorithm>

namespace tandem::cpu {
namespace {

template <class Struct>
bool has_only_known_fields(const Struct& value) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(&value);
  return value.size >= sizeof value && std::all_of(bytes + sizeof value, bytes + value.size,
                                                   [](unsigned char byte) { return byte == 0; });
}

// The most operands that an op takes, and its flags.
struct Signature {
  int inputs;
  int outputs;
  int vectors;
  int weights;
  uint32_t flags = 0;
};

// By tandem_op_kind, from TANDEM_OP_EMBED on.
constexpr Signature kSignatures[] = {
    {0, 1, 0, 1, TANDEM_BY_POSITION},  // EMBED
    {1, 1, 0, 0},                      // SELECT_ROWS
    {2, 1, 0, 0},                      // ADD
    {2, 1, 0, 0},                      // MULTIPLY
    {1, 1, 0, 0},                      // ACTIVATE
    {1, 1, 0, 0},                      // QUANTIZE
    {1, 1, 2, 0, TANDEM_CENTER},       // NORM
    {2, 4, 4, 4, TANDEM_GATED},        // LINEAR
    {0, 1, 1, 0},                      // ROPE_TABLE
    {2, 1, 0, 0},                      // ROPE
    {3, 0, 1, 0},                      // KV_WRITE
    {2, 1, 1, 0, TANDEM_SKIP_FIRST},   // ATTENTION
    {2, 1, 0, 0},                      // CONCATENATE
};

bool is_absent_or_known(const tandem_tensor* tensor, bool expected, bool may_be_q8) {
  return tensor == nullptr ||
         (expected && has_only_known_fields(*tensor) && tensor->rank <= 2 &&
          (tensor->type == TANDEM_F32 || (may_be_q8 && tensor->type == TANDEM_Q8)));
}

}  // namespace

bool is_understood(const tandem_weight& weight) {
  return has_only_known_fields(weight) && weight.reserved == 0;
}

bool is_understood(const tandem_op& op) {
  if (!has_only_known_fields(op) || op.kind < TANDEM_OP_EMBED || op.kind > TANDEM_OP_CONCATENATE) {
    return false;
  }
  const Signature& signature = kSignatures[op.kind - TANDEM_OP_EMBED];
  const bool linear = op.kind == TANDEM_OP_LINEAR;
  for (int i = 0; i < TANDEM_MAX_OPERANDS; ++i) {
    if (!is_absent_or_known(op.inputs[i], i < signature.inputs, linear && i == 0) ||
        !is_absent_or_known(op.outputs[i], i < signature.outputs, true) ||
        !is_absent_or_known(op.vectors[i], i < signature.vectors, false) ||
        (op.weights[i] != nullptr && (i >= signature.weights || !is_understood(*op.weights[i])))) {
      return false;
    }
  }
  const bool activates = linear || op.kind == TANDEM_OP_ACTIVATE;
  return (op.flags & ~(signature.flags | TANDEM_OUTPUT_ROWS)) == 0 &&
         op.activation <= (activates ? TANDEM_GELU_TANH : TANDEM_IDENTITY) &&
         op.keys == TANDEM_KEYS_FROM_PAGES && op.mask <= TANDEM_MASK_CAUSAL_BLOCK &&
         (op.kv == nullptr || has_only_known_fields(*op.kv));
}

}  // namespace tandem::cpu
