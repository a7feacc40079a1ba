#include "known_ops.h"

#include <algorithm>
#include <iterator>

namespace tandem::cpu {
namespace {

template <class Struct>
bool has_only_known_fields(const Struct& value) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(&value);
  return value.size >= sizeof value && std::all_of(bytes + sizeof value, bytes + value.size,
                                                   [](unsigned char byte) { return byte == 0; });
}

enum Takes : uint8_t { kRows = 1, kImages = 2, kEither = 3 };

// The most operands that an op takes, and the flags that it allows.
struct Signature {
  Takes takes;
  int inputs;
  int outputs;
  int vectors;
  int weights;
  uint32_t flags = 0;
  bool activates = false;
};

constexpr uint32_t kWindowFlags = TANDEM_HALVING | TANDEM_PAD_AFTER | TANDEM_DOUBLING;
constexpr uint32_t kSightFlags = TANDEM_SKIP_FIRST | TANDEM_SEES_AHEAD | TANDEM_FROM_SEGMENT;
constexpr uint32_t kHalves = TANDEM_WIDENING | TANDEM_NARROWING;

// The table is indexed by tandem_op_kind, starting at TANDEM_OP_EMBED.
constexpr Signature kSignatures[] = {
    {kEither, 0, 1, 0, 1, TANDEM_BY_POSITION | TANDEM_BY_TYPE},       // EMBED
    {kRows, 1, 1, 0, 0},                                              // SELECT_ROWS
    {kEither, 2, 1, 0, 0},                                            // ADD
    {kEither, 2, 1, 0, 0},                                            // MULTIPLY
    {kEither, 2, 1, 0, 0, TANDEM_CAPPED, true},                       // ACTIVATE
    {kRows, 1, 1, 0, 0},                                              // QUANTIZE
    {kEither, 1, 1, 2, 0, TANDEM_CENTER | TANDEM_WHOLE_GAIN},         // NORM
    {kRows, 2, 4, 4, 4, TANDEM_GATED, true},                          // LINEAR
    {kRows, 0, 1, 3, 0, TANDEM_GROUPED},                              // ROPE_TABLE
    {kRows, 2, 1, 0, 0},                                              // ROPE
    {kRows, 3, 0, 2, 0},                                              // KV_WRITE
    {kRows, 3, 1, 3, 0, kSightFlags},                                 // ATTENTION
    {kEither, 2, 1, 0, 0},                                            // CONCATENATE
    {kImages, 2, 4, 4, 4, TANDEM_GATED | kWindowFlags, true},         // CONVOLVE
    {kImages, 1, 1, 2, 0, 0, true},                                   // GROUP_NORM
    {kRows, 1, 1, 0, 0, TANDEM_CAPPED},                               // SCALE
    {kRows, 1, 1, 1, 0},                                              // SLICE
    {kRows, 1, 1, 2, 0, TANDEM_AMONG_CHOSEN | TANDEM_GROUPED, true},  // ROUTE
    {kRows, 2, 1, 4, 3, TANDEM_CAPPED | kHalves, true},               // EXPERTS
    {kRows, 4, 1, 4, 0, 0, true},                                     // DELTA_RULE
    {kRows, 3, 1, 2, 0, 0, true},                                     // CAUSAL_CONVOLVE
    {kRows, 3, 1, 3, 0},                                              // SELECTIVE_SCAN
    {kRows, 2, 0, 0, 0},                                              // ENTRY_WRITE
    {kRows, 3, 1, 0, 0, TANDEM_SKIP_FIRST},                           // ENTRY_ATTENTION
    {kRows, 1, 0, 0, 0},                                              // INDEX_WRITE
    {kRows, 2, 1, 0, 0},                                              // INDEX_SELECT
    {kRows, 1, 1, 0, 0, TANDEM_GROUPED},                              // SUM
    {kRows, 1, 1, 0, 0, TANDEM_ADDING},                               // INSERT
    {kRows, 1, 1, 2, 0},                                              // CLAMP
};
constexpr Signature kImageAttention{kImages, 3, 1, 0, 0};
constexpr Signature kRowAttention{kRows, 3, 1, 4, 0};

bool has_8_bits(const tandem_tensor& tensor) {
  return tensor.type == TANDEM_Q8 || (tensor.type == TANDEM_ROTATED_Q8 && tensor.rank == 2 &&
                                      tensor.shape[1] % TANDEM_ROTATED_BLOCK == 0);
}

bool is_absent_or_known(const tandem_tensor* tensor, bool expected, bool image, bool may_be_q8) {
  return tensor == nullptr ||
         (expected && has_only_known_fields(*tensor) &&
          (image ? tensor->rank == 3 : tensor->rank <= 2) &&
          (tensor->type == TANDEM_F32 || (may_be_q8 && !image && has_8_bits(*tensor))));
}

template <class Params>
bool has_params(const tandem_op& op) {
  return op.params != nullptr && has_only_known_fields(*reinterpret_cast<const Params*>(op.params));
}

bool knows_params(const tandem_op& op) {
  if (op.kind == TANDEM_OP_CAUSAL_CONVOLVE) return has_params<tandem_conv_layer>(op);
  if (op.kind == TANDEM_OP_SELECTIVE_SCAN) return has_params<tandem_scan_layer>(op);
  if (op.kind == TANDEM_OP_ENTRY_WRITE || op.kind == TANDEM_OP_ENTRY_ATTENTION)
    return has_params<tandem_entry_layer>(op);
  if (op.kind == TANDEM_OP_INDEX_WRITE || op.kind == TANDEM_OP_INDEX_SELECT)
    return has_params<tandem_index_layer>(op);
  return op.params == nullptr;
}

bool knows_activation(const tandem_op& op, const Signature& signature) {
  const bool is_capped = (op.flags & TANDEM_CAPPED) != 0;
  if (op.kind != TANDEM_OP_ACTIVATE)
    return op.activation <= (signature.activates ? TANDEM_SOFTPLUS : TANDEM_IDENTITY);
  return is_capped == (op.inputs[1] != nullptr) &&
         op.activation <= (is_capped ? TANDEM_SOFTPLUS : TANDEM_SIGNED_ROOT);
}

// Only some ops can work on a part of their heads or their weights.
bool knows_parts(const tandem_op& op) {
  const bool has_heads = op.kind == TANDEM_OP_ENTRY_ATTENTION || op.kv != nullptr;
  const auto is_known = [&](const tandem_weight* weight) {
    return weight == nullptr ||
           (((weight->heads == 0 && weight->adapter_slot == 0) || op.kind == TANDEM_OP_LINEAR) &&
            (weight->shard_rows == 0 || op.kind != TANDEM_OP_CONVOLVE));
  };
  return (has_heads || op.head_count == 0) && std::ranges::all_of(op.weights, is_known);
}

bool knows_keys(const tandem_op& op) {
  const bool attends = op.kind == TANDEM_OP_ATTENTION;
  if (op.keys == TANDEM_KEYS_FROM_PAGES) {
    if (attends && op.inputs[2] != nullptr) return op.mask == TANDEM_MASK_CHOSEN;
    return (op.mask <= TANDEM_MASK_CAUSAL_BLOCK || op.mask == TANDEM_MASK_PREFIX ||
            op.mask == TANDEM_MASK_SEGMENT) &&
           (attends || op.cap == 0);
  }
  const bool over_rows = op.keys == TANDEM_KEYS_FROM_ROWS;
  return attends && (over_rows || op.keys == TANDEM_KEYS_FROM_IMAGES) && op.cap == 0 &&
         std::all_of(op.vectors, op.vectors + 3, [](auto* vector) { return vector == nullptr; }) &&
         (op.mask == TANDEM_MASK_CAUSAL || op.mask == TANDEM_MASK_NONE ||
          (over_rows && op.mask == TANDEM_MASK_BAND));
}

}  // namespace

bool is_understood(const tandem_weight& weight) {
  return has_only_known_fields(weight) && weight.reserved == 0 && weight.halvings >= 0 &&
         weight.halvings <= (weight.type == TANDEM_INT ? 30 : 0) &&
         (weight.type == TANDEM_INT || (weight.scale_format == 0 && weight.codebook == nullptr)) &&
         (weight.codebook == nullptr || has_only_known_fields(*weight.codebook)) &&
         (weight.rotated == 0 || (weight.rotated == 1 && weight.type == TANDEM_INT));
}

bool is_understood(const tandem_op& op) {
  if (!has_only_known_fields(op) || op.reserved != 0 || op.kind < TANDEM_OP_EMBED ||
      op.kind > std::size(kSignatures) || !knows_params(op)) {
    return false;
  }
  const bool over_images = op.kind == TANDEM_OP_ATTENTION && op.keys == TANDEM_KEYS_FROM_IMAGES;
  const bool over_rows = op.kind == TANDEM_OP_ATTENTION && op.keys == TANDEM_KEYS_FROM_ROWS;
  const Signature& signature = over_images ? kImageAttention
                               : over_rows ? kRowAttention
                                           : kSignatures[op.kind - TANDEM_OP_EMBED];
  const bool image = op.outputs[0] != nullptr && op.outputs[0]->rank == 3;
  const bool linear = op.kind == TANDEM_OP_LINEAR || op.kind == TANDEM_OP_EXPERTS;
  for (int i = 0; i < TANDEM_MAX_OPERANDS; ++i) {
    if (!is_absent_or_known(op.inputs[i], i < signature.inputs, image, linear && i == 0) ||
        !is_absent_or_known(op.outputs[i], i < signature.outputs, image, true) ||
        !is_absent_or_known(op.vectors[i], i < signature.vectors, false, false) ||
        (op.weights[i] != nullptr && (i >= signature.weights || !is_understood(*op.weights[i])))) {
      return false;
    }
  }
  return (signature.takes & (image ? kImages : kRows)) != 0 && knows_keys(op) &&
         (op.flags & ~(signature.flags | TANDEM_OUTPUT_ROWS)) == 0 &&
         knows_activation(op, signature) && knows_parts(op) &&
         (op.kv == nullptr || has_only_known_fields(*op.kv)) &&
         (op.delta == nullptr || has_only_known_fields(*op.delta));
}

}  // namespace tandem::cpu
