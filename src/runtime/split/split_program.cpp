#include "runtime/split/split_program.h"

#include <algorithm>

namespace tandem {
namespace {

class Splitter {
 public:
  Splitter(const Ranks& ranks, Program& program)
      : program_(program), shares_(ranks.size(), 1), readers_(program.values.size()) {
    for (const Node& node : program.nodes) {
      for (int input = 0; input < TANDEM_MAX_OPERANDS; ++input) {
        if (node.inputs[input] != kNoValue) readers_[node.inputs[input]].push_back({&node, input});
      }
    }
  }

  void split(int own_rank) {
    for (Node& node : program_.nodes) {
      if (const int heads = heads_to_deal(node); heads > 1)
        node.heads = deal(heads, shares_, own_rank);
      for (int output = 0; output < TANDEM_MAX_OPERANDS; ++output) {
        if (node.outputs[output] != kNoValue) add_gather(node, output);
      }
    }
  }

 private:
  struct Reader {
    const Node* node;
    int input;
  };

  [[nodiscard]] int64_t width(ValueId value) const { return program_.values[value].width; }

  // A cache of entries is whole on every rank, since all the query heads may read the same ones.
  [[nodiscard]] int heads_to_deal(const Node& node) const {
    if (node.kind == TANDEM_OP_ENTRY_ATTENTION)
      return static_cast<int>(width(node.outputs[0]) / node.head_dim);
    return node.kv != nullptr ? node.kv->heads : 0;
  }

  [[nodiscard]] IndexRange columns_of_heads(const Node& node, ValueId value, size_t rank) const {
    const int heads = heads_to_deal(node);
    return deal(heads, shares_, rank).times(width(value) / heads);
  }

  static bool has_shards(const Node& node) {
    return node.weights[0] != nullptr && !node.weights[0]->shards.empty();
  }

  [[nodiscard]] IndexRange columns_read(const Reader& reader, size_t rank) const {
    const auto& [node, input] = reader;
    const ValueId value = node->inputs[input];
    const bool is_of_heads = input == 0 || (input == 2 && node->kind == TANDEM_OP_KV_WRITE) ||
                             (input == 1 && node->kind == TANDEM_OP_ENTRY_ATTENTION);
    if (heads_to_deal(*node) > 1 && is_of_heads) return columns_of_heads(*node, value, rank);
    if (input == 0 && has_shards(*node) && node->weights[0]->descriptor.heads > 0) {
      const tandem_weight& whole = node->weights[0]->descriptor;
      const IndexRange rows = node->weights[0]->shards[rank].rows;
      const int64_t head_rows = whole.rows / whole.heads;
      return IndexRange{rows.begin / head_rows, rows.end / head_rows}.times(whole.columns);
    }
    return {0, width(value)};
  }

  void add_gather(Node& node, int output) const {
    if (!has_shards(node) && heads_to_deal(node) <= 1) return;
    const ValueId value = node.outputs[output];
    Gather gather{.output = output};
    if ((node.flags & TANDEM_WIDENING) != 0)
      gather.repeats = static_cast<int>(width(node.inputs[1]) / 2);
    for (size_t rank = 0; rank < shares_.size(); ++rank) {
      gather.ranges.push_back(has_shards(node) ? node.weights[output]->shards[rank].rows
                                               : columns_of_heads(node, value, rank));
    }
    gather.to_all = node.kind == TANDEM_OP_EMBED || gather.repeats > 1;
    for (const Reader& reader : readers_[value]) {
      for (size_t rank = 0; rank < shares_.size(); ++rank)
        gather.to_all |= !gather.ranges[rank].covers(columns_read(reader, rank));
    }
    if (!gather.to_all && std::ranges::count(program_.exposed(), value) == 0) return;
    // The last rank always has the last columns, and so the padding.
    if (node.kind != TANDEM_OP_EMBED)
      gather.ranges.back().end = padded_width(gather.ranges.back().end);
    node.gathers.push_back(std::move(gather));
  }

  Program& program_;
  std::vector<int> shares_;
  std::vector<std::vector<Reader>> readers_;  // Indexed by ValueId.
};

}  // namespace

Program split_among(const Ranks* ranks, Program program) {
  if (ranks != nullptr) Splitter(*ranks, program).split(ranks->rank());
  return program;
}

}  // namespace tandem
