#include "models/draft/loaded_draft.h"

#include <algorithm>

#include "base/hashing.h"
#include "base/mix.h"
#include "models/builder/weight_loader.h"
#include "runtime/packs/weight_import.h"

namespace tandem {
namespace {

Tensor pick_rows(Tensor tensor, std::span<const TokenId> rows) {
  const size_t bytes = row_bytes(tensor.type, tensor.columns);
  const auto picked = std::make_shared<std::vector<std::byte>>();
  picked->reserve(rows.size() * bytes);
  for (const TokenId row : rows) {
    const std::byte* values = tensor.row(row);
    picked->insert(picked->end(), values, values + bytes);
  }
  tensor.write_row = nullptr;
  tensor.rows = std::ssize(rows);
  tensor.data = {picked, picked->data()};
  return tensor;
}

}  // namespace

const Weight& embedding_of(const Graph& graph) {
  return *std::ranges::find(graph.nodes, TANDEM_OP_EMBED, &Node::kind)->weights[0];
}

const Weight* borrow_whole(const Weight* weight, WeightStore& store, const WeightPolicy& policy,
                           const std::function<Tensor()>& read) {
  const auto lies_elsewhere = [](const Shard& shard) {
    return !shard.rows.empty() && shard.descriptor.data == nullptr;
  };
  if (std::ranges::none_of(weight->shards, lies_elsewhere)) return weight;
  const Tensor tensor = read();
  WeightSpec spec{.name = "", .place = {}, .role = Role::sensitive};
  spec.place.columns = tensor.columns;
  spec.place.type = tensor.type;
  return &import_matrix(store, tensor, policy.type_for(spec));
}

tandem_type draft_kv_type(const ModelOptions& options) {
  return options.kv == TANDEM_F32 ? TANDEM_F32 : TANDEM_F16;
}

void LoadedDraft::see_only_segments() {
  for (Graph* graph : {&graphs_.from_target, &graphs_.from_draft}) {
    for (Node& node : graph->nodes) {
      if (node.kind == TANDEM_OP_ATTENTION) node.flags |= TANDEM_FROM_SEGMENT;
    }
  }
}

LoadedDraft::LoadedDraft(const DraftCheckpoint& draft, const Checkpoint& target_file,
                         const Model& target, const ModelOptions& options, const Device& device)
    : config_(draft.config()),
      vocabulary_(draft.vocabulary()),
      store_(device.packs, *device.pool),
      content_hash_(checksum(bytes_of(config_.to_json()))) {
  // Its weights are read for each draft token, so four bits save more time than they cost in
  // rejected tokens.
  const WeightFormat asked = options.weights.value_or(WeightFormat::q8);
  const WeightFormat format = asked == WeightFormat::q8 ? WeightFormat::q4 : asked;
  const WeightPolicy policy({}, format, *device.packs.front());
  WeightLoader loader(draft.files(), policy, store_);
  ModelBuilder m({}, draft.tensors(), loader,
                 {.kv = draft_kv_type(options), .target_state = &target.state_layout()});

  const int width = config_.layers.hidden_size;
  const auto own = [&](Name name, int rows) {
    return m.load(m.module(name, {rows, width}), Role::matrix).weight;
  };
  WeightSpec borrowed{.name = "", .place = {}, .role = Role::matrix};
  borrowed.place.columns = width;
  const Weight* embedding = draft.has_own_embedding()
                                ? own(kEmbedding, config_.layers.vocab_size)
                                : borrow_whole(&embedding_of(target.graph()), store_, policy, [&] {
                                    return target_file.read("token_embd.weight");
                                  });
  const Weight* head =
      m.has(kOutput)
          ? own(kOutput, config_.draft_vocab_size)
          : &import_matrix(store_, pick_rows(target_file.read_output_matrix(), vocabulary_),
                           policy.type_for(borrowed));
  graphs_ = record_draft(m, config_, *embedding, *head);

  state_ = std::move(m.description().state);
  for (const WeightSpec& weight : m.description().weights)
    content_hash_ = mix(content_hash_ ^ content_checksum(draft.files().read(weight.place)));
}

}  // namespace tandem
