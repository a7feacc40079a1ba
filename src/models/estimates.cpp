#include "models/estimates.h"

#include <algorithm>
#include <deque>
#include <map>

#include "base/error.h"
#include "models/builder/placeholders.h"
#include "runtime/exec/arena.h"
#include "runtime/graph/ops.h"

namespace tandem {
namespace {

// Completes "the model ...", or is empty if a GPU can run it.
std::string_view obstacle_to_gpu(const Checkpoint* checkpoint) {
  if (checkpoint == nullptr) return op_info(TANDEM_OP_CONVOLVE).cpu_only;
  if (checkpoint->encoder()) return "is an encoder";
  if (checkpoint->speech()) return "is a speech model";
  Placeholders placeholders;
  const RecordedModel model = checkpoint->definition().record(placeholders);
  for (const Node& node : model.graph.nodes) {
    if (const std::string_view why = why_cpu_only(node, model.graph); !why.empty()) return why;
  }
  return "";
}

// Placeholders that know how many bytes each matrix will take, and in which type.
class SizedPlaceholders final : public WeightSource {
 public:
  explicit SizedPlaceholders(WeightPolicy policy) : policy_(std::move(policy)) {}

  Linear matrix(const WeightSpec& spec) override {
    Weight& weight = matrices_.emplace_back(*shapes_.matrix(spec).weight);
    weight.bytes = static_cast<int64_t>(policy_.bytes({&spec, 1}));
    types_[&weight] = policy_.type_for(spec);
    return {&weight};
  }
  const Vector& vector(const WeightSpec& spec) override { return shapes_.vector(spec); }
  const Vector& constant(std::span<const float> values) override {
    return shapes_.constant(values);
  }

  [[nodiscard]] DType type_of(const Weight* weight) const { return types_.at(weight); }

 private:
  WeightPolicy policy_;
  Placeholders shapes_;
  std::deque<Weight> matrices_;
  std::map<const Weight*, DType> types_;
};

}  // namespace

uint64_t estimate_weight_bytes(const Checkpoint& checkpoint, std::optional<WeightFormat> format,
                               const Pack& pack, int ranks) {
  return checkpoint.weight_policy(format, pack).bytes(checkpoint.description().weights, ranks);
}

ExpertSizes estimate_experts(const Checkpoint& checkpoint, std::optional<WeightFormat> format,
                             const Pack& pack) {
  Placeholders placeholders;
  const RecordedModel model = checkpoint.definition().record(placeholders);
  ExpertSizes sizes;
  for (const Node& node : model.graph.nodes) {
    if (node.kind != TANDEM_OP_EXPERTS) continue;
    sizes.used = static_cast<int>(model.graph.values[node.inputs[1]].width / 2);
    ++sizes.layers;
  }
  const WeightPolicy policy = checkpoint.weight_policy(format, pack);
  for (const WeightSpec& weight : model.weights) {
    if (weight.experts == 0 || !weight.is_matrix()) continue;
    const Placement& place = weight.place;
    const uint64_t stored =
        place.packing ? place.packing->codes.bytes / place.packing->matrices : place.extent();
    sizes.count = weight.experts;
    sizes.loaded_bytes += policy.bytes({&weight, 1}) / weight.experts;
    sizes.stored_bytes += stored;
    const bool is_copied =
        place.column_stride > 0 || (place.packing && place.packing->is_by_columns());
    sizes.largest_read = std::max(sizes.largest_read, is_copied ? 2 * stored : stored);
  }
  return sizes;
}

uint64_t estimate_activation_bytes(const Checkpoint& checkpoint, int rows) {
  Placeholders placeholders;
  const RecordedModel model = checkpoint.definition().record(placeholders);
  const Graph& graph = model.graph;
  return place_by_lifetime(fuse(lower(graph, graph.result(Capability::hidden_states))), rows).bytes;
}

StateLayout state_layout_of(const Checkpoint& checkpoint, tandem_type kv) {
  Placeholders placeholders;
  return checkpoint.definition().record(placeholders, {.kv = kv}).state;
}

WorkEstimate estimate_work(const Checkpoint& checkpoint, const ModelOptions& options,
                           const Pack& pack, int position) {
  SizedPlaceholders placeholders(checkpoint.weight_policy(options.weights, pack));
  const RecordedModel model =
      checkpoint.definition().record(placeholders, {.kv = kv_type(options, pack)});
  WorkEstimate work;
  std::map<DType, double> bytes_by_type;
  for (const Node& node : model.graph.nodes) {
    const OpCost op = cost_of(node, model.graph);
    const int most = node.mask == TANDEM_MASK_WINDOW ? node.window : op.most_keys;
    const int keys = most > 0 ? std::min(most, position) : position;
    const double active_bytes = op.weight_bytes * op.active_share;
    work.weight_bytes += op.weight_bytes;
    work.token_bytes += active_bytes + op.key_bytes * keys + op.sequence_bytes;
    // Only a prompt's last token needs logits, but an encoder may pool every token.
    if ((node.flags & TANDEM_OUTPUT_ROWS) == 0 || model.encoder)
      work.token_operations += op.row_operations;
    work.attention_operations += op.key_operations * keys;
    if (active_bytes > 0) bytes_by_type[placeholders.type_of(node.weights[0])] += active_bytes;
  }
  const auto most =
      std::ranges::max_element(bytes_by_type, {}, [](const auto& entry) { return entry.second; });
  if (most != bytes_by_type.end()) work.main_type = most->first;
  return work;
}

void require_pack_fits(const Pack& pack, const std::string& name, const Checkpoint* checkpoint) {
  if (pack.on_cpu()) return;
  const std::string_view obstacle = obstacle_to_gpu(checkpoint);
  if (obstacle.empty()) return;
  fail(
      "the {} pack runs only dense language models, and {} {}. Run it in a process without --pack.",
      pack.name(), name, obstacle);
}

}  // namespace tandem
