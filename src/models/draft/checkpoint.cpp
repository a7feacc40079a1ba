#include "models/draft/checkpoint.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "formats/tensor_file.h"

namespace tandem {
namespace {

// Returns true if row i of `copy` is row `rows[i]` of `original`, judged by a sample. Even a
// two-bit quantisation passes easily, and models that were trained separately are nowhere near.
bool copies(const Tensor& copy, const Tensor& original, std::span<const TokenId> rows) {
  constexpr size_t kSamples = 64;
  constexpr double kLargestSquaredError = 0.25;
  std::vector<float> a(copy.columns);
  std::vector<float> b(copy.columns);
  double error = 0;
  double size = 0;
  for (size_t row = 0; row < rows.size(); row += rows.size() / kSamples + 1) {
    decode_row(copy.type, copy.row(static_cast<int64_t>(row)), a);
    decode_row(original.type, original.row(rows[row]), b);
    for (size_t i = 0; i < a.size(); ++i) {
      error += double{a[i] - b[i]} * (a[i] - b[i]);
      size += double{b[i]} * b[i];
    }
  }
  return error <= kLargestSquaredError * size;
}

std::vector<TokenId> first_tokens(int count) {
  std::vector<TokenId> tokens(count);
  std::iota(tokens.begin(), tokens.end(), 0);
  return tokens;
}

}  // namespace

bool DraftCheckpoint::is_at(const std::filesystem::path& path) {
  return is_listed(path / "config.json") &&
         DraftConfig::is_in(JsonValue::read(path / "config.json"));
}

DraftCheckpoint::DraftCheckpoint(const std::filesystem::path& folder, const Checkpoint& target)
    : folder_(folder),
      config_(
          DraftConfig::from_json(JsonValue::read(folder / "config.json"), target.info().layers)),
      lists_(files_.add_folder(folder)) {
  read_vocabulary();
  check_target(target);
}

TensorMap DraftCheckpoint::tensors() const {
  TensorMap tensors(lists_, (folder_ / "config.json").string());
  tensors.rename("midlayer.", "layers.0.");  // Early EAGLE-3 checkpoints use this name.
  return tensors;
}

bool DraftCheckpoint::has(const std::string& name) const { return tensors().has(name + ".weight"); }

Tensor DraftCheckpoint::read(const std::string& name, int64_t rows, int64_t columns) const {
  return files_.read(tensors().claim(name + ".weight", {rows, columns}));
}

void DraftCheckpoint::read_vocabulary() {
  vocabulary_ = first_tokens(config_.draft_vocab_size);
  if (config_.draft_vocab_size == config_.layers.vocab_size) return;
  const auto has_map = [](const TensorList& list) {
    return std::ranges::count(list.tensors, "d2t", &StoredTensor::name) > 0;
  };
  const auto found = std::ranges::find_if(lists_, has_map);
  const TensorList& list = found == lists_.end() ? lists_.front() : *found;
  const std::vector<int64_t> offsets = SafetensorsFile(list.file_name).integers("d2t");
  bool fits = offsets.size() == vocabulary_.size();
  for (size_t row = 0; fits && row < offsets.size(); ++row) {
    TokenId& token = vocabulary_[row];
    fits = offsets[row] >= -token && offsets[row] < config_.layers.vocab_size - token;
    if (fits) token += static_cast<TokenId>(offsets[row]);
  }
  if (!fits) fail_corrupt(folder_.string(), "'d2t' does not map the draft's tokens to the model's");
}

bool DraftCheckpoint::has_own_embedding() const {
  return config_.embed_requires_grad && has("embed_tokens");
}

bool DraftCheckpoint::has_own_head(const Checkpoint& target) const {
  return has("lm_head") &&
         !copies(read("lm_head", config_.draft_vocab_size, config_.layers.hidden_size),
                 target.read_output_matrix(), vocabulary_);
}

void DraftCheckpoint::check_target(const Checkpoint& target) const {
  const auto refuse = [&](const std::string& difference) {
    fail(
        "{} is a draft for another model{}: {}. Use that model, or make a draft for this one with "
        "'tandem draft'.",
        folder_.string(),
        config_.target_name.empty() ? "" : " (" + printable(config_.target_name) + ")", difference);
  };
  const TransformerConfig& own = config_.layers;
  const ModelInfo& model = target.info();
  if (own.hidden_size != model.hidden_size) {
    refuse(fmt::format("its hidden size is {}, not {}", own.hidden_size, model.hidden_size));
  }
  if (own.vocab_size != model.vocab_size) {
    refuse(fmt::format("its vocabulary has {} tokens, not {}", own.vocab_size, model.vocab_size));
  }
  if (const int deepest = std::ranges::max(config_.taps); deepest >= model.layers) {
    refuse(fmt::format("it reads the input of layer {}, and this model's last is {}", deepest,
                       model.layers - 1));
  }
  const bool copies_embedding = has("embed_tokens") && !has_own_embedding();
  if (copies_embedding && !copies(read("embed_tokens", own.vocab_size, own.hidden_size),
                                  target.read("token_embd.weight"), first_tokens(own.vocab_size))) {
    refuse("its embedding is not this model's");
  }
  // Some EAGLE-3 drafts have trained their head, and no DFlash draft has.
  const bool head_differs = has_own_head(target);
  if (head_differs && config_.type == DraftType::dflash) refuse("its head is not this model's");
  if (copies_embedding || (has("lm_head") && !head_differs)) return;
  log::warn("{} has this model's shape, and no copy of its weights to compare. It was made for {}.",
            folder_.string(), printable(config_.target_name));
}

}  // namespace tandem
