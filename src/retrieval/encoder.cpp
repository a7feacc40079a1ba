#include "retrieval/encoder.h"

#include <algorithm>

#include "base/error.h"
#include "retrieval/pooling.h"
#include "runtime/exec/replay_model.h"

namespace tandem::retrieval {

int longest_passage(const ModelConfig& config, const EncoderOptions& options,
                    std::string_view name) {
  if (options.max_model_len > config.context_length) {
    fail("--max-model-len is {}; for {} it must be from 2 to {}.", *options.max_model_len, name,
         config.context_length);
  }
  const int usual = config.encoder ? config.encoder->usual_length : 0;
  return static_cast<int>(
      options.max_model_len.value_or(usual > 0 ? usual : config.context_length));
}

uint64_t estimate_memory(const Checkpoint& checkpoint, const EncoderOptions& options) {
  const ModelConfig& config = checkpoint.config();
  const uint64_t rows =
      std::max(Encoder::kUsualRows, longest_passage(config, options, "the model"));
  const uint64_t row_floats =
      3 * config.hidden_size + std::max(config.ffn_size, 5 * config.heads * config.head_dim);
  return estimate_weight_bytes(checkpoint, options.weights) + rows * row_floats * sizeof(float);
}

Encoder::Encoder(const Checkpoint& checkpoint, const std::string& name,
                 const EncoderOptions& options, Device device)
    : config_(checkpoint.config().encoder.value_or(EncoderConfig())),
      longest_passage_(retrieval::longest_passage(checkpoint.config(), options, name)),
      output_(config_.ranks ? Capability::logits : Capability::hidden_states),
      profiler_(device.profiler) {
  if (!checkpoint.config().encoder) fail("{} is a language model, and embeds no texts.", name);
  device.yields = true;
  model_ = load_model(checkpoint, {.weights = options.weights}, device);
  if (options.eager) return;
  auto replaying = std::make_unique<ReplayModel>(std::move(model_), device);
  replaying->capture(output_, std::max(kUsualRows, longest_passage_));
  model_ = std::move(replaying);
}

void Encoder::check(const Passage& passage) const {
  if (passage.tokens.empty() || std::ssize(passage.tokens) > longest_passage_) {
    fail<RequestError>("A text has {} tokens, and this model takes 1 to {}.", passage.tokens.size(),
                       longest_passage_);
  }
  const int vocabulary = model_->config().vocab_size;
  for (const TokenId token : passage.tokens) {
    if (token >= 0 && token < vocabulary) continue;
    fail<RequestError>(
        "Token {} is outside the model's vocabulary of {}. Use the model's own tokenizer.", token,
        vocabulary);
  }
}

std::vector<Embedding> Encoder::encode(std::span<const Passage* const> passages) {
  const auto range_of = [&](const Passage* passage) {
    return tokens_to_pool(config_, static_cast<int>(passage->tokens.size()));
  };
  batch_.clear();
  for (const Passage* passage : passages) {
    const auto [first, count] = range_of(passage);
    batch_.add_whole(passage->tokens, config_.token_types > 1 ? passage->typed_from : INT32_MAX,
                     first, count);
  }
  const Profiler::Step profiled(
      profiler_, [&] { return fmt::format("encode_{}({})", passages.size(), batch_.rows()); });
  const Rows results = model_->forward(batch_, output_);

  std::vector<Embedding> embeddings;
  int row = 0;
  for (const Passage* passage : passages) {
    const int count = range_of(passage).count;
    embeddings.push_back(pool(config_, results.slice(row, count)));
    row += count;
  }
  return embeddings;
}

}  // namespace tandem::retrieval
