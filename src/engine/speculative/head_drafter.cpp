// Runs a head that has only queries, and reads its target's keys and values.

#include "engine/scheduler/step_plan.h"
#include "engine/speculative/drafter.h"
#include "runtime/exec/plan.h"

namespace tandem {
namespace {

class AssistantDrafter final : public Drafter {
 public:
  AssistantDrafter(std::shared_ptr<const LoadedHead> head, Traits traits, const Device& device)
      : head_(std::move(head)), plan_(device, head_->graph(), Capability::logits, kStepRows) {
    traits_ = std::move(traits);
  }

  void follow(std::span<const SequenceRows> /*step*/, std::span<const Rows> /*taps*/,
              Batch& /*batch*/) override {}

  [[nodiscard]] bool can_draft(const SequenceState& state,
                               const DraftTokens& drafted) const override {
    return drafted.has_taps_before(state.computed());
  }

  // Every pass has the newest token's angles, and sees the keys before that token.
  Rows extend(std::span<const SequenceRows> streams, Batch& batch) override {
    batch.clear();
    for (const auto& [state, drafted, tokens] : streams) {
      const int row = batch.rows();
      plan_.feed(0, row, tokens.size() == 1 ? drafted->taps : drafted->draft_state);
      batch.add(tokens.last(1), state->computed() - 1, state->pages(), 1, state->group_pages(0));
      batch.place(row, RowPlace::of_text(state->computed() - 1, state->computed()));
    }
    const Rows logits = plan_.replay(batch);
    keep_draft_states(streams, plan_.taps().front());
    return logits;
  }

 private:
  std::shared_ptr<const LoadedHead> head_;
  Plan plan_;
};

}  // namespace

std::unique_ptr<Drafter> load_head_drafter(const PredictionHead& files,
                                           const Checkpoint& target_file, const Model& target,
                                           const ModelOptions& options, const Device& device) {
  const auto head = std::make_shared<LoadedHead>(files, target_file, target, options, device);
  Drafter::Traits traits;
  traits.description = head->describe();
  traits.weight_bytes = head->weight_bytes();
  traits.state = &head->state_layout();
  traits.taps = 1;
  if (files.shares_cache()) return std::make_unique<AssistantDrafter>(head, traits, device);
  traits.identity = std::to_string(head->content_hash());
  return make_chain_drafter(head, head->graph(), head->graph(), traits, device);
}

}  // namespace tandem
