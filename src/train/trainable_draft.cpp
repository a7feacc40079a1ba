#include "train/trainable_draft.h"

#include <algorithm>
#include <numbers>

#include "base/atomic_file.h"
#include "base/hashing.h"
#include "formats/safetensors.h"
#include "runtime/packs/weight_import.h"
#include "train/random.h"

namespace tandem::train {
namespace {

// Uniform noise this wide has transformers' standard deviation, 0.02.
constexpr float kInitialReach = 0.02F * std::numbers::sqrt3_v<float>;

Weight shape_only(int64_t rows, int64_t columns) {
  Weight weight{abi_struct<tandem_weight>(), nullptr};
  weight.descriptor.type = TANDEM_F32;
  weight.descriptor.rows = rows;
  weight.descriptor.columns = columns;
  return weight;
}

}  // namespace

std::vector<int64_t> Parameter::shape() const {
  return is_matrix ? std::vector{value.rows(), value.width()} : std::vector{value.width()};
}

TrainableDraft::TrainableDraft(DraftConfig config, std::vector<TokenId> vocabulary,
                               const Checkpoint& target, const Device& device, uint64_t seed)
    : config_(std::move(config)),
      vocabulary_(std::move(vocabulary)),
      target_(target),
      seed_(seed),
      frozen_(device.packs, *device.pool),
      head_(shape_only(config_.draft_vocab_size, config_.layers.hidden_size)),
      head_rows_(config_.draft_vocab_size, config_.layers.hidden_size),
      teacher_gain_(read_vector(target.read("output_norm.weight"))) {
  const Tensor table = target.read("token_embd.weight");
  embedding_ = &import_matrix(frozen_, table, table.type);
  const Tensor output = read_output_matrix(target);
  for (int64_t row = 0; row < head_rows_.rows(); ++row) {
    decode_row(output.type, output.row(vocabulary_[row]), head_rows_[row]);
  }
  graphs_ = record_draft(config_, *this, caches_, TANDEM_F32);
}

Parameter& TrainableDraft::find_or_add(const std::string& name, bool is_matrix, int64_t rows,
                                       int64_t columns) {
  const auto found = std::ranges::find(parameters_, name, &Parameter::name);
  if (found != parameters_.end()) return *found;
  Parameter& added = parameters_.emplace_back(
      Parameter{name, is_matrix, Matrix::zeros(rows, columns), Matrix::zeros(rows, columns)});
  if (is_matrix) {
    added.weight = shape_only(rows, columns);
    Random random(Purpose::weights, {seed_, checksum(bytes_of(name))});
    for (int64_t row = 0; row < rows; ++row) random.add_noise(added.value[row], kInitialReach);
  } else {
    added.vector = {sizeof(Vector), TANDEM_F32, added.value[0].data(), 1, {columns}};
    std::ranges::fill(added.value[0], 1.0F);
  }
  return added;
}

const Weight& TrainableDraft::matrix(const std::string& name, int64_t rows, int64_t columns) {
  return find_or_add(name, true, rows, columns).weight;
}

const Vector& TrainableDraft::gain(const std::string& name, int64_t width) {
  return find_or_add(name, false, 1, width).vector;
}

const Parameter* TrainableDraft::parameter_of(const void* operand) const {
  const auto found = std::ranges::find_if(parameters_, [&](const Parameter& parameter) {
    return operand == &parameter.weight || operand == &parameter.vector;
  });
  return found == parameters_.end() ? nullptr : &*found;
}

void TrainableDraft::load(const DraftCheckpoint& checkpoint) {
  for (const Parameter& parameter : parameters_) {
    const Matrix& value = parameter.value;
    read_into(checkpoint.read(parameter.name, value.rows(), value.width()), value);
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
                      rows_of(parameter.value));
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
