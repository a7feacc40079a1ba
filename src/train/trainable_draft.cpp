#include "train/trainable_draft.h"

#include <algorithm>
#include <numbers>

#include "base/atomic_file.h"
#include "base/hashing.h"
#include "formats/safetensors.h"
#include "formats/tensor_file.h"
#include "runtime/packs/weight_import.h"
#include "train/random.h"

namespace tandem::train {
namespace {

// Uniform noise this wide has transformers' standard deviation, 0.02.
constexpr float kInitialReach = 0.02F * std::numbers::sqrt3_v<float>;

}  // namespace

std::vector<int64_t> Parameter::shape() const {
  return is_matrix ? std::vector{weight.descriptor.rows, value.width()}
                   : std::vector{value.width()};
}

TrainableDraft::TrainableDraft(DraftConfig config, std::vector<TokenId> vocabulary,
                               const Checkpoint& target, const Device& device, uint64_t seed,
                               const Ranks* sharers)
    : config_(std::move(config)),
      vocabulary_(std::move(vocabulary)),
      target_(target),
      seed_(seed),
      frozen_(device.packs, *device.pool),
      shards_(sharers),
      head_(shape_only_weight(config_.draft_vocab_size, config_.layers.hidden_size)),
      head_rows_(config_.draft_vocab_size, config_.layers.hidden_size),
      teacher_gain_(read_vector(target.read("output_norm.weight"))) {
  const Tensor table = target.read("token_embd.weight");
  const Weight& embedding = import_matrix(frozen_, table, table.type);
  const Tensor output = target.read_output_matrix();
  for (int64_t row = 0; row < head_rows_.rows(); ++row) {
    decode_row(output.type, output.row(vocabulary_[row]), head_rows_[row]);
  }
  TensorMap no_files({}, "");
  no_files.defer_faults();
  ModelBuilder m({}, std::move(no_files), *this, {.kv = TANDEM_F32});
  graphs_ = record_draft(m, config_, embedding, head_);
  caches_ = std::move(m.description().state);
}

Parameter& TrainableDraft::add_parameter(const WeightSpec& spec) {
  const std::string& stored = spec.place.stored_name;
  const std::string name = stored.substr(0, stored.rfind(".weight"));
  const bool is_matrix = spec.is_matrix();
  const int64_t rows = spec.place.rows;
  const int64_t columns = spec.place.columns;
  Parameter& added = parameters_.emplace_back(
      Parameter{name, is_matrix, shards_.add(rows, columns), shards_.add(rows, columns)});
  if (is_matrix) {
    added.weight = shape_only_weight(rows, columns);
    Random random(Purpose::weights, {seed_, checksum(bytes_of(name))});
    std::vector<float> others(columns);
    for (int64_t row = -shards_.first_row(added.value); row < added.value.rows(); ++row)
      random.add_noise(row < 0 ? others : added.value[row], kInitialReach);
  } else {
    added.vector = {sizeof(Vector), TANDEM_F32, added.value[0].data(), 1, {columns}};
    std::ranges::fill(added.value[0], 1.0F);
  }
  return added;
}

Linear TrainableDraft::matrix(const WeightSpec& spec) { return {&add_parameter(spec).weight}; }

const Vector& TrainableDraft::vector(const WeightSpec& spec) { return add_parameter(spec).vector; }

const Parameter* TrainableDraft::parameter_of(const void* operand) const {
  const auto found = std::ranges::find_if(parameters_, [&](const Parameter& parameter) {
    return operand == &parameter.weight || operand == &parameter.vector;
  });
  return found == parameters_.end() ? nullptr : &*found;
}

void TrainableDraft::load(const DraftCheckpoint& checkpoint) {
  for (const Parameter& parameter : parameters_) {
    const Matrix& value = parameter.value;
    shards_.read_into(checkpoint.read(parameter.name, shards_.whole_rows(value), value.width()),
                      value);
  }
}

void TrainableDraft::save(const std::filesystem::path& folder) const {
  TensorWriter writer;
  std::vector<int64_t> offsets;
  std::vector<uint8_t> kept(config_.layers.vocab_size);
  for (const TokenId token : vocabulary_) {
    offsets.push_back(token - std::ssize(offsets));
    kept[token] = 1;
  }
  // The widest types come first, so that every tensor is aligned.
  const bool is_reduced = offsets.size() < kept.size();
  if (is_reduced) writer.add_integers("d2t", offsets);
  for (const Parameter& parameter : parameters_) {
    writer.add_floats(parameter.name + ".weight", DType::bf16, parameter.shape(),
                      shards_.rows_of(parameter.value));
  }
  writer.add_floats("lm_head.weight", DType::bf16, {head_rows_.rows(), head_rows_.width()},
                    rows_of(head_rows_));
  const Tensor table = target_.read("token_embd.weight");
  writer.add_floats(
      "embed_tokens.weight", DType::bf16, {table.rows, table.columns},
      [&](int64_t row, std::span<float> out) { decode_row(table.type, table.row(row), out); });
  if (is_reduced) writer.add_flags("t2d", kept);
  writer.write(folder / kSafetensorsFile, {{"format", "pt"}});
  replace_file(folder / "config.json", config_.to_json());
}

}  // namespace tandem::train
