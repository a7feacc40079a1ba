// Uses a smaller language model as the draft.

#include <algorithm>

#include "engine/engine_stats.h"
#include "engine/scheduler/step_plan.h"
#include "engine/speculative/drafter.h"
#include "models/estimates.h"
#include "models/fingerprint.h"
#include "runtime/exec/replay_model.h"

namespace tandem {
namespace {

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(const Checkpoint& draft, const ModelOptions& options, const Device& device)
      : model_(load_model(draft, options, device), device) {
    model_.capture(Capability::logits, kStepRows);
    traits_.description = model_.describe();
    traits_.weight_bytes = estimate_weight_bytes(draft, options.weights, *device.packs.front());
    traits_.state = &model_.state_layout();
    traits_.identity = to_hex(fingerprint(draft, options, device));
  }

  void follow(std::span<const SequenceRows> step, std::span<const Rows> /*taps*/,
              Batch& batch) override {
    batch.clear();
    for (const auto& [state, drafted, tokens] : step) {
      const int room = model_.info().context_length - state->computed();
      if (room <= 0) continue;
      add(tokens.first(std::min<size_t>(tokens.size(), room)), *state, 0, 0,
          static_cast<int>(tokens.size()) - drafted->checked, batch);
    }
    if (batch.rows() > 0) model_.forward(batch, Capability::logits);
  }

  [[nodiscard]] bool can_draft(const SequenceState& state,
                               const DraftTokens& /*drafted*/) const override {
    return state.length() + kMostDraftTokens <= model_.info().context_length;
  }

  Rows extend(std::span<const SequenceRows> streams, Batch& batch) override {
    batch.clear();
    for (const auto& [state, drafted, tokens] : streams) {
      add(tokens.last(1), *state, static_cast<int>(tokens.size()) - 1, 1, 0, batch);
    }
    return model_.forward(batch, Capability::logits);
  }

 private:
  void add(std::span<const TokenId> tokens, const SequenceState& state, int ahead, int outputs,
           int sure, Batch& batch) {
    // Models pad the same vocabulary to different sizes.
    known_.assign(tokens.begin(), tokens.end());
    for (TokenId& token : known_) token = std::min(token, model_.info().vocab_size - 1);
    batch.add(known_, state.computed() + ahead, state.pages(), outputs, state.group_pages(sure));
  }

  ReplayModel model_;
  std::vector<TokenId> known_;
};

}  // namespace

std::unique_ptr<Drafter> load_model_drafter(const Checkpoint& draft, const Model& target,
                                            ModelOptions options, const Device& device) {
  options.target_state = &target.state_layout();
  return std::make_unique<ModelDrafter>(draft, options, device);
}

}  // namespace tandem
