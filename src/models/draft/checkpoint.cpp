#include "models/draft/checkpoint.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "formats/safetensors.h"

namespace tandem {
namespace {

// Whether row i of `copy` is row `rows[i]` of `original`, judged by a sample. Two bits a weight
// keep far closer than this asks, and models that were trained apart are nowhere near.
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

Tensor read_output_matrix(const Checkpoint& checkpoint) {
  return checkpoint.read(checkpoint.has("output.weight") ? "output.weight" : "token_embd.weight");
}

bool DraftCheckpoint::is_at(const std::filesystem::path& path) {
  return is_listed(path / "config.json") &&
         DraftConfig::is_in(JsonValue::read(path / "config.json"));
}

DraftCheckpoint::DraftCheckpoint(const std::filesystem::path& folder, const Checkpoint& target)
    : folder_(folder),
      config_(
          DraftConfig::from_json(JsonValue::read(folder / "config.json"), target.config().layers)) {
  if (is_listed(folder / kSafetensorsFile) || !is_listed(folder / kSafetensorsIndex)) {
    files_.emplace_back(folder / kSafetensorsFile);
  } else {
    for (const std::string& name : shard_names(JsonValue::read(folder / kSafetensorsIndex))) {
      files_.emplace_back(folder / name);
    }
  }
  read_vocabulary();
  check_target(target);
}

const SafetensorsFile& DraftCheckpoint::file_with(const std::string& full_name) const {
  const auto found = std::ranges::find_if(
      files_, [&](const SafetensorsFile& file) { return file.has(full_name); });
  return found == files_.end() ? files_.front() : *found;
}

bool DraftCheckpoint::has(const std::string& name) const {
  return file_with(name + ".weight").has(name + ".weight");
}

Tensor DraftCheckpoint::read(const std::string& name, int64_t rows, int64_t columns) const {
  // The first EAGLE-3 checkpoints have another name for their one layer.
  constexpr std::string_view kFirst = "layers.0.";
  if (!has(name) && name.starts_with(kFirst)) {
    const std::string older = "midlayer." + name.substr(kFirst.size());
    if (has(older)) return read(older, rows, columns);
  }
  return file_with(name + ".weight").floats(name + ".weight", rows, columns);
}

void DraftCheckpoint::read_vocabulary() {
  vocabulary_ = first_tokens(config_.draft_vocab_size);
  if (config_.draft_vocab_size == config_.layers.vocab_size) return;
  const std::vector<int64_t> offsets = file_with("d2t").integers("d2t");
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
                 read_output_matrix(target), vocabulary_);
}

void DraftCheckpoint::check_target(const Checkpoint& target) const {
  const auto refuse = [&](const std::string& difference) {
    fail(
        "{} is a draft for another model{}: {}. Use that model, or make a draft for this one with "
        "'tandem draft'.",
        folder_.string(),
        config_.target_name.empty() ? "" : " (" + printable(config_.target_name) + ")", difference);
  };
  const ModelConfig& own = config_.layers;
  const ModelConfig& model = target.config();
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
