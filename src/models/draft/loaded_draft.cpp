#include "models/draft/loaded_draft.h"

#include <algorithm>
#include <map>

#include "base/hashing.h"
#include "runtime/packs/weight_import.h"

namespace tandem {
namespace {

// A draft is small, so four bits would cost more in guesses than they save in time.
DType matrix_type(std::optional<WeightFormat> format) {
  if (format == WeightFormat::f32) return DType::f32;
  return format == WeightFormat::bf16 ? DType::bf16 : DType::q8_0;
}

Tensor pick_rows(Tensor tensor, std::span<const TokenId> rows) {
  const size_t bytes = row_bytes(tensor.type, tensor.columns);
  const auto picked = std::make_shared<std::vector<std::byte>>();
  picked->reserve(rows.size() * bytes);
  for (const TokenId row : rows) {
    picked->insert(picked->end(), tensor.row(row), tensor.row(row) + bytes);
  }
  tensor.rows = std::ssize(rows);
  tensor.data = {picked, picked->data()};
  return tensor;
}

}  // namespace

class LoadedDraft::Importer final : public DraftWeights {
 public:
  Importer(LoadedDraft& owner, const DraftCheckpoint& draft, const Checkpoint& target_file,
           const Model& target, DType type)
      : owner_(owner), draft_(draft), target_file_(target_file), target_(target), type_(type) {}

  const Weight& matrix(const std::string& name, int64_t rows, int64_t columns) override {
    const Weight*& weight = matrices_[name];
    if (weight == nullptr) weight = &import_matrix(owner_.store_, read(name, rows, columns), type_);
    return *weight;
  }

  const Vector& gain(const std::string& name, int64_t width) override {
    const Vector*& vector = gains_[name];
    if (vector == nullptr) vector = &constant(read_vector(read(name, 1, width)));
    return *vector;
  }

  const Weight& embedding() override {
    const ModelConfig& layers = draft_.config().layers;
    if (draft_.has_own_embedding()) {
      return matrix("embed_tokens", layers.vocab_size, layers.hidden_size);
    }
    return *std::ranges::find(target_.graph().nodes, TANDEM_OP_EMBED, &Node::kind)->weights[0];
  }

  const Weight& head() override {
    const DraftConfig& config = draft_.config();
    if (!draft_.has("lm_head") && !matrices_.contains("lm_head")) {
      const Tensor rows = pick_rows(read_output_matrix(target_file_), draft_.vocabulary());
      matrices_["lm_head"] = &import_matrix(owner_.store_, rows, type_);
    }
    return matrix("lm_head", config.draft_vocab_size, config.layers.hidden_size);
  }

  const Vector& constant(std::span<const float> values) override {
    return owner_.store_.add_vector(values);
  }

 private:
  Tensor read(const std::string& name, int64_t rows, int64_t columns) {
    Tensor tensor = draft_.read(name, rows, columns);
    const std::span bytes(tensor.data.get(), rows * row_bytes(tensor.type, columns));
    owner_.content_hash_ = checksum(bytes, owner_.content_hash_);
    return tensor;
  }

  LoadedDraft& owner_;
  const DraftCheckpoint& draft_;
  const Checkpoint& target_file_;
  const Model& target_;
  DType type_;
  std::map<std::string, const Weight*> matrices_;
  std::map<std::string, const Vector*> gains_;
};

LoadedDraft::LoadedDraft(const DraftCheckpoint& draft, const Checkpoint& target_file,
                         const Model& target, const ModelOptions& options, const Device& device)
    : config_(draft.config()),
      vocabulary_(draft.vocabulary()),
      store_(device.packs, *device.pool),
      state_(target.state_layout().for_draft()),
      content_hash_(checksum(bytes_of(config_.to_json()))) {
  Importer importer(*this, draft, target_file, target, matrix_type(options.weights));
  graphs_ = record_draft(config_, importer, state_, options.kv);
}

}  // namespace tandem
