#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/exec/batch.h"
#include "runtime/graph/host_op.h"
#include "runtime/graph/weights.h"

namespace tandem {

// A result that a model may offer for a batch's output rows.
enum class Capability : uint8_t { logits, hidden_states };
inline constexpr size_t kCapabilities = 2;

std::string_view capability_name(Capability capability);

// An activation of [rows, width], which one node or the caller writes.
using ValueId = int;
inline constexpr ValueId kNoValue = -1;

struct Extent {
  int height = 0;
  int width = 0;

  [[nodiscard]] int pixels() const { return height * width; }
  bool operator==(const Extent&) const = default;
};

struct ValueInfo {
  int64_t width;
  bool output_rows;  // True if it has a row per output row, and not per token.
  tandem_type type = TANDEM_F32;
  Extent image{};  // An image has a row for each pixel, whatever the batch.

  [[nodiscard]] bool is_image() const { return image.pixels() > 0; }

  [[nodiscard]] int rows_in(const Batch& batch) const {
    if (is_image()) return image.pixels();
    return output_rows ? batch.output_rows() : batch.rows();
  }

  [[nodiscard]] int64_t bytes(int64_t rows) const {
    const int64_t block = type == TANDEM_F32  ? TANDEM_BLOCK * sizeof(float)
                          : type == TANDEM_Q8 ? sizeof(tandem_q8_block)
                                              : sizeof(tandem_rotated_block) / 2;
    return (is_image() ? image.pixels() : rows) * padded_width(width) / TANDEM_BLOCK * block;
  }
};

// Says which parts of an op's output the ranks compute, and then send each other.
struct Gather {
  int output = 0;
  // For each rank its columns, or the rows of an embedding's table that it has.
  std::vector<IndexRange> ranges{};
  int repeats = 1;      // A row is this many equal parts, and a rank has those columns of each.
  bool to_all = false;  // Otherwise only rank 0 needs it.
};

// A tandem_op whose tensors have no memory yet. kernel_pack.h says what each field means.
struct Node {
  using Values = std::array<ValueId, TANDEM_MAX_OPERANDS>;
  static constexpr Values kNoValues{kNoValue, kNoValue, kNoValue, kNoValue};

  explicit Node(tandem_op_kind op_kind) : kind(op_kind) {}

  tandem_op_kind kind;
  Values inputs = kNoValues;
  Values outputs = kNoValues;
  std::array<const Vector*, TANDEM_MAX_OPERANDS> vectors{};
  std::array<const Weight*, TANDEM_MAX_OPERANDS> weights{};
  const tandem_kv_layer* kv = nullptr;
  const tandem_delta_layer* delta = nullptr;
  const tandem_params* params = nullptr;
  int64_t first_column = 0;
  uint32_t flags = 0;
  tandem_activation activation = TANDEM_IDENTITY;
  tandem_key_source keys = TANDEM_KEYS_FROM_PAGES;
  tandem_mask mask = TANDEM_MASK_CAUSAL;
  int window = 0;
  int head_dim = 0;
  float epsilon = 0;
  float scale = 0;
  float cap = 0;

  // These say how it runs, and change no result.
  std::shared_ptr<HostOp> host;
  std::optional<IndexRange> heads;  // Those that this rank works on, unless that is all.
  std::vector<Gather> gathers;
};

// A forward pass, in an order in which it can run. It points to weights and state layouts that
// others own.
struct Graph {
  std::vector<ValueInfo> values;
  std::vector<Node> nodes;
  std::array<ValueId, kCapabilities> results{kNoValue, kNoValue};
  std::vector<ValueId> inputs;  // Written by the caller, not by a node.
  std::vector<ValueId> taps;    // Readable after a run, with whichever result was asked for.

  [[nodiscard]] ValueId result(Capability capability) const {
    return results[static_cast<size_t>(capability)];
  }
};

}  // namespace tandem
