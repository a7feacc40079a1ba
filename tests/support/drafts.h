#pragma once

// Drafts with random weights for the miniatures, and the logits that the engine gets from them.

#include "engine/find_draft.h"
#include "engine/speculative/drafter.h"
#include "train/data/batch_source.h"
#include "train/recipe.h"
#include "train/trainable_draft.h"

namespace tandem::testing {

// The draft's vocabulary has every third token, and its weights are large enough for attention to
// matter.
inline std::unique_ptr<train::TrainableDraft> random_draft(
    DraftType type, const Checkpoint& target, const Device& device,
    const std::function<void(DraftConfig&)>& change = nullptr) {
  train::Recipe recipe;
  recipe.type = type;
  recipe.layers = 2;
  recipe.block_size = 4;
  DraftConfig config = train::design_draft(recipe, target, {0, 1});
  config.layers.windows = {20, 0};
  std::vector<TokenId> vocabulary;
  for (TokenId id = 0; id < target.info().vocab_size; id += 3) vocabulary.push_back(id);
  config.draft_vocab_size = static_cast<int>(vocabulary.size());
  if (change) change(config);
  auto draft = std::make_unique<train::TrainableDraft>(config, vocabulary, target, device, 1);
  for (const train::Parameter& parameter : draft->parameters()) {
    train::Random random(train::Purpose::weights, {checksum(bytes_of(parameter.name)), 2});
    for (int64_t row = 0; row < parameter.value.rows(); ++row) {
      random.add_noise(parameter.value[row], 0.2F);
    }
  }
  return draft;
}

struct ServedDrafts {
  std::vector<std::vector<float>> logits;  // One row for each draft token.
  train::Matrix taps;  // The concatenated taps at each position before `newest`.
};

// Computes the tokens before index `newest` in f32, a few at a time. Then runs the draft from
// there, as if each draft token were the text's next token. The folder "mtp" is the model's own
// head.
inline ServedDrafts draft_as_served(const std::filesystem::path& folder, const Checkpoint& target,
                                    const Device& device, std::span<const TokenId> tokens,
                                    int newest) {
  DraftOptions options;
  options.head_wish = DraftOptions::HeadWish::required;
  if (folder != "mtp") options.path = folder;
  if (DraftCheckpoint::is_at(folder)) options.head_wish = DraftOptions::HeadWish::none;
  find_draft(target, "the model", options);
  std::optional<DraftCheckpoint> checkpoint;
  if (!options.head) checkpoint.emplace(folder, target);
  const ModelOptions formats{WeightFormat::f32, TANDEM_F32,
                             checkpoint ? checkpoint->config().taps : std::vector{kFinalState}};
  const auto model = load_model(target, formats, device);
  const auto drafter = checkpoint
                           ? load_trained_drafter(*checkpoint, target, *model, formats, device)
                           : load_head_drafter(*options.head, target, *model, formats, device);
  const StateLayout& layout = *drafter->traits().state;
  PagePool pool(device.packs.front(), layout.page_bytes(), layout.groups(), 256);
  SequenceState state(pool, {}, {tokens.begin(), tokens.end()});
  if (!state.reserve(newest + DraftConfig::kLargestBlock)) throw std::logic_error("too long");
  for (const PageId page : state.pages()) pool.bytes(page).fill(std::byte{0xFF});

  const int width = target.info().hidden_size;
  ServedDrafts served{{}, train::Matrix(newest, std::ssize(formats.taps) * width)};
  Batch batch = pool.new_batch();
  DraftTokens drafted;
  while (state.computed() < newest) {
    const int first = state.computed();
    const int count = std::min(17, newest - first);
    batch.clear();
    state.add_to(batch, count, 0);
    model->forward(batch, Capability::logits);
    const Drafter::SequenceRows sequence{&state, &drafted, tokens.subspan(first, count)};
    drafter->follow({&sequence, 1}, model->taps(), batch);
    state.commit(count);
    for (int row = 0; row < count; ++row) {
      drafted.keep_taps(model->taps(), row, first + row);
      std::ranges::copy(drafted.taps, served.taps[first + row].begin());
    }
  }
  drafted.rows = {tokens[newest]};
  while (std::ssize(served.logits) < (checkpoint ? checkpoint->config().speculative_tokens : 3)) {
    const Drafter::SequenceRows sequence{&state, &drafted, drafted.rows};
    const Rows logits = drafter->extend({&sequence, 1}, batch);
    for (int row = 0; row < logits.count; ++row) {
      served.logits.emplace_back(logits[row].begin(), logits[row].end());
    }
    drafted.add(tokens[newest + drafted.count() + 1], 0);
  }
  return served;
}

}  // namespace tandem::testing
