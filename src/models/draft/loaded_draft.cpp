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

LoadedDraft::LoadedDraft(const DraftCheckpoint& draft, const Checkpoint& target_file,
                         const Model& target, const ModelOptions& options, const Device& device)
    : config_(draft.config()),
      vocabulary_(draft.vocabulary()),
      store_(device.packs, *device.pool),
      content_hash_(checksum(bytes_of(config_.to_json()))) {
  // A draft is small, so four bits would cost more in rejected tokens than they save in time.
  const WeightFormat format =
      std::min(options.weights.value_or(WeightFormat::q8), WeightFormat::q8);
  const WeightPolicy policy({}, format, *device.packs.front());
  WeightLoader loader(draft.files(), policy, store_);
  // An 8-bit cache needs the first key as an anchor, and EAGLE-3 has none at position 0.
  const tandem_type kv = options.kv == TANDEM_F32 ? TANDEM_F32 : TANDEM_F16;
  ModelBuilder m({}, draft.tensors(), loader, {.kv = kv, .target_state = &target.state_layout()});

  const int width = config_.layers.hidden_size;
  const auto own = [&](Name name, int rows) {
    return m.load(m.module(name, {rows, width}), Role::matrix).weight;
  };
  WeightSpec borrowed{.name = "", .place = {}, .role = Role::matrix};
  borrowed.place.columns = width;
  const Weight* embedding =
      draft.has_own_embedding()
          ? own(kEmbedding, config_.layers.vocab_size)
          : std::ranges::find(target.graph().nodes, TANDEM_OP_EMBED, &Node::kind)->weights[0];
  const auto lies_elsewhere = [](const Shard& shard) {
    return !shard.rows.empty() && shard.descriptor.data == nullptr;
  };
  if (std::ranges::any_of(embedding->shards, lies_elsewhere))
    embedding =
        &import_matrix(store_, target_file.read("token_embd.weight"), policy.type_for(borrowed));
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
