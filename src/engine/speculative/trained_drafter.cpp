// Runs EAGLE-3, DFlash and a model's own head in the engine: chooses the rows and inputs for the
// graphs of models/draft.

#include <fmt/format.h>

#include "base/byte_size.h"
#include "engine/scheduler/step_plan.h"
#include "engine/speculative/drafter.h"
#include "models/draft/loaded_draft.h"
#include "runtime/exec/plan.h"

namespace tandem {
namespace {

void feed_taps(Plan& plan, int row, std::span<const Rows> taps, int target_row) {
  for (size_t tap = 0; tap < taps.size(); ++tap) plan.feed(tap, row, taps[tap][target_row]);
}

class ChainDrafter final : public Drafter {
 public:
  ChainDrafter(std::shared_ptr<const void> owner, const Graph& from_target, const Graph& from_draft,
               Traits traits, const Device& device)
      : owner_(std::move(owner)),
        context_(device, from_target, std::nullopt, kStepRows),
        first_(device, from_target, Capability::logits, kStepRows),
        onward_(device, from_draft, Capability::logits, kStepRows) {
    traits_ = std::move(traits);
  }

  void follow(std::span<const SequenceRows> step, std::span<const Rows> taps,
              Batch& batch) override {
    batch.clear();
    int target_row = 0;
    for (const auto& [state, drafted, tokens] : step) {
      const int first = state->computed() == 0 ? 1 : 0;  // Nothing comes before position 0.
      for (int index = first; index < std::ssize(tokens); ++index) {
        const int row = batch.rows() + index - first;
        if (index == 0 && can_draft(*state, *drafted)) {
          feed_kept_taps(context_, row, *drafted);
        } else {
          // The taps before the first row after a cached prefix are gone, so its own stand in.
          feed_taps(context_, row, taps, target_row + std::max(index - 1, 0));
        }
      }
      target_row += static_cast<int>(tokens.size());
      if (first == std::ssize(tokens)) continue;
      add({state, drafted, tokens.subspan(first)}, state->computed() + first, 0, batch);
    }
    context_.replay(batch);
  }

  [[nodiscard]] bool can_draft(const SequenceState& state,
                               const DraftTokens& drafted) const override {
    return drafted.has_taps_before(state.computed());
  }

  Rows extend(std::span<const SequenceRows> streams, Batch& batch) override {
    const bool is_first = streams.front().tokens.size() == 1;
    Plan& plan = is_first ? first_ : onward_;
    batch.clear();
    for (const auto& [state, drafted, tokens] : streams) {
      if (is_first) {
        feed_kept_taps(plan, batch.rows(), *drafted);
      } else {
        plan.feed(0, batch.rows(), drafted->draft_state);
      }
      const int position = state->computed() + static_cast<int>(tokens.size()) - 1;
      add({state, drafted, tokens.last(1)}, position, 1, batch);
    }
    const Rows logits = plan.replay(batch);
    keep_draft_states(streams, plan.taps().front());
    return logits;
  }

 private:
  // A row's segment counts only for a draft that sees just the sequence's own positions.
  static void add(const SequenceRows& rows, int position, int outputs, Batch& batch) {
    int row = batch.rows();
    batch.add(rows.tokens, position, rows.state->pages(), outputs);
    for (; row < batch.rows(); ++row, ++position) {
      RowPlace place = RowPlace::of_text(position, position);
      place.segment[0] = std::min(position, rows.drafted->first_own + 1);
      batch.place(row, place);
    }
  }

  void feed_kept_taps(Plan& plan, int row, const DraftTokens& drafted) const {
    const size_t width = drafted.taps.size() / traits_.taps;
    for (size_t tap = 0; tap < traits_.taps; ++tap) {
      plan.feed(tap, row, std::span(drafted.taps).subspan(tap * width, width));
    }
  }

  std::shared_ptr<const void> owner_;
  Plan context_;
  Plan first_;
  Plan onward_;
};

class DFlashDrafter final : public Drafter {
 public:
  DFlashDrafter(std::shared_ptr<const LoadedDraft> draft, Traits traits, const Device& device)
      : draft_(std::move(draft)),
        context_(device, draft_->graphs().from_target, std::nullopt, kStepRows),
        onward_(device, draft_->graphs().from_draft, Capability::logits, kStepRows),
        block_(draft_->config().block_size, draft_->config().mask_token) {
    traits_ = std::move(traits);
    traits_.block_rows = draft_->config().block_size;
    traits_.tokens_per_pass = draft_->config().speculative_tokens;
  }

  void follow(std::span<const SequenceRows> step, std::span<const Rows> taps,
              Batch& batch) override {
    batch.clear();
    for (const auto& [state, drafted, tokens] : step) {
      batch.add(tokens, state->computed(), state->pages(), 0);
    }
    for (int row = 0; row < batch.rows(); ++row) feed_taps(context_, row, taps, row);
    context_.replay(batch);
  }

  [[nodiscard]] bool can_draft(const SequenceState& /*state*/,
                               const DraftTokens& /*drafted*/) const override {
    return true;
  }

  Rows extend(std::span<const SequenceRows> streams, Batch& batch) override {
    batch.clear();
    for (const auto& [state, drafted, tokens] : streams) {
      block_.front() = tokens.front();
      batch.add(block_, state->computed(), state->pages(), traits_.tokens_per_pass);
    }
    return onward_.replay(batch);
  }

 private:
  std::shared_ptr<const LoadedDraft> draft_;
  Plan context_;
  Plan onward_;
  std::vector<TokenId> block_;
};

}  // namespace

std::unique_ptr<Drafter> make_chain_drafter(std::shared_ptr<const void> owner,
                                            const Graph& from_target, const Graph& from_draft,
                                            Drafter::Traits traits, const Device& device) {
  return std::make_unique<ChainDrafter>(std::move(owner), from_target, from_draft,
                                        std::move(traits), device);
}

std::unique_ptr<Drafter> load_trained_drafter(const DraftCheckpoint& draft,
                                              const Checkpoint& target_file, const Model& target,
                                              const ModelOptions& options, const Device& device,
                                              bool is_replaceable) {
  const auto loaded = std::make_shared<LoadedDraft>(draft, target_file, target, options, device);
  const DraftConfig& config = loaded->config();
  Drafter::Traits traits;
  traits.description =
      fmt::format("{}, {}, with {} tokens of the vocabulary", draft_type_name(config.type),
                  format_bytes(loaded->weight_bytes()), config.draft_vocab_size);
  traits.weight_bytes = loaded->weight_bytes();
  traits.state = &loaded->state_layout();
  traits.identity = std::to_string(loaded->content_hash());
  traits.vocabulary = loaded->vocabulary();
  traits.taps = config.taps.size();
  if (config.type == DraftType::dflash)
    return std::make_unique<DFlashDrafter>(loaded, std::move(traits), device);
  if (is_replaceable) {
    loaded->see_only_segments();
    traits.identity = fmt::format("any draft with pages of {}", traits.state->page_bytes());
  }
  return make_chain_drafter(loaded, loaded->graphs().from_target, loaded->graphs().from_draft,
                            std::move(traits), device);
}

}  // namespace tandem
