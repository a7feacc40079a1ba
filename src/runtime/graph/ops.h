#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "runtime/graph/recorder.h"

// Describes each op for the host. kernel_pack.h says what an op computes.
namespace tandem {

// An op's work, per unit that it grows with. Operations are the multiplies and adds of matmuls,
// attention and recurrences. The other ops cost too little to count.
struct OpCost {
  double weight_bytes = 0;
  double active_share = 1;    // The share of those weights that one row reads.
  double row_operations = 0;  // Operations for each row.
  bool integer = false;       // The operations are on 8-bit integers.
  double key_operations = 0;  // Operations for each key that a row attends to.
  double key_bytes = 0;       // Bytes for each cached position that a sequence reads.
  int most_keys = 0;          // If above 0, a row attends to no more than this many.
  double sequence_bytes = 0;  // Bytes of recurrent state read and written for each sequence.
  std::string shape{};        // Its sizes in a profile, such as "576x1536 q8".
};

// The widths of a node's inputs, with 0 for those that it lacks.
using InputWidths = std::array<int64_t, TANDEM_MAX_OPERANDS>;

struct OpExample;

struct OpInfo {
  std::string_view name;
  bool writes_state = false;     // It must run even if nothing reads its result.
  bool quantizes_input = false;  // It reads 8-bit activations if its weights are integers.
  bool (*may_write_q8)(const Node&, int block) = nullptr;  // In blocks of this many values.
  OpCost (*cost)(const Node&, const InputWidths&) = nullptr;
  // Records the op for the packs' self-test. An op that another's example uses needs none.
  Value (*example)(OpExample&, Value x) = nullptr;
  // If a GPU's pack need not offer the op, this completes "the model ...".
  std::string_view cpu_only{};
};

// Returns every op, in the order of tandem_op_kind.
std::span<const OpInfo> all_ops();

inline const OpInfo& op_info(tandem_op_kind kind) { return all_ops()[kind - TANDEM_OP_EMBED]; }
inline std::string_view op_name(tandem_op_kind kind) { return op_info(kind).name; }

// Completes "the model ..." if a GPU's pack need not offer this node, and is empty otherwise.
std::string_view why_cpu_only(const Node& node, const Graph& graph);

OpCost cost_of(const Node& node, const InputWidths& inputs);
OpCost cost_of(const Node& node, const Graph& graph);

}  // namespace tandem
