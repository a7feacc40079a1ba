#pragma once

#include <optional>

#include "engine/scheduler/sequence.h"
#include "engine/speculative/acceptance.h"
#include "engine/speculative/draft_plan.h"
#include "engine/speculative/drafter.h"
#include "engine/speculative/ngram_drafter.h"

namespace tandem {

// Adds draft tokens to decode-only steps. A draft token is accepted only if the model samples that
// same token, so speculation changes an answer's speed and never its content.
class Speculator {
 public:
  struct Setup {
    bool lookup;
    Drafter* drafter;           // May be null.
    std::optional<int> length;  // Fixes the draft tokens per step, which otherwise adapt.
    int vocabulary;
    ThreadPool* threads;
  };

  Speculator(const Setup& setup, PagePool& pool);

  // Stores draft tokens in each sequence, reserves their pages, and adds them to the step's work.
  void propose(Scheduler::Step& step, const StepCost& cost);
  // Updates the draft model's state. Call it after the model has run and before the step is
  // committed.
  void follow(const Scheduler::Step& step, std::span<const Rows> taps);
  // Commits the accepted draft tokens, and updates the acceptance rates. Call it after sampling.
  void settle(const Scheduler::Step& step, std::span<const Rows> taps, Scheduler& scheduler,
              DraftStats& stats);
  void remember(const Sequence& ended);

 private:
  struct Stream {
    Sequence* sequence;
    int most;
    double row_seconds;
    bool drafted = false;   // True while the draft model may still add tokens.
    bool from_text = true;  // True until the draft model's first pass replaces its tokens.
  };

  [[nodiscard]] std::vector<int> choose(std::span<const Stream> streams, Yield& yield,
                                        int hoped_for) const;
  [[nodiscard]] bool pass_pays(std::span<const Stream> streams, const Yield& plain) const;
  void run_drafter(std::span<Stream> streams, Yield& plain);
  void take_draft_tokens(Stream& stream, const Rows& logits) const;
  void learn(const DraftTokens& drafted, std::span<const TokenId> drawn, DraftStats& stats);

  Setup setup_;
  Batch batch_;
  std::optional<NgramDrafter> ngram_drafter_;
  Acceptance acceptance_;
  // Acceptance by position, for predicting what another pass would gain.
  std::array<Rate, kMostDraftTokens> drafter_rates_;
  double pass_seconds_ = 0;
  int steps_without_drafter_ = 0;
};

}  // namespace tandem
