#pragma once

#include <optional>

#include "engine/engine.h"
#include "engine/scheduler/sequence.h"
#include "engine/speculative/acceptance.h"
#include "engine/speculative/branch_pages.h"
#include "engine/speculative/draft_plan.h"
#include "engine/speculative/drafter.h"
#include "engine/speculative/ngram_drafter.h"

namespace tandem {

// Adds draft tokens to decode-only steps. A draft token is accepted only if the model samples that
// same token, so speculation changes an answer's speed and never its content.
class Speculator {
 public:
  // `drafter` may be null.
  Speculator(const DraftOptions& options, Drafter* drafter, const Model& model,
             const Device& device, PagePool& pool);

  // Stores draft tokens in each sequence, reserves their pages, and adds them to the step's work.
  void propose(Scheduler::Step& step, const StepCost& cost);
  // Returns how much of that call the draft model took.
  [[nodiscard]] double drafting_seconds() const { return drafting_seconds_; }
  // Adds the branches to verify. `batch` must have just the step's slices.
  static void add_branches(const Scheduler::Step& step, Batch& batch);
  // Updates the draft model's state. Call it after the model has run and before the step is
  // committed.
  void follow(const Scheduler::Step& step, std::span<const Rows> taps);
  // Commits the accepted draft tokens, and updates the acceptance rates. Call it after sampling.
  void settle(const Scheduler::Step& step, std::span<const Rows> taps, Scheduler& scheduler,
              DraftStats& stats);
  // Call this after every step, even one that failed.
  void end_step() { branch_pages_.release(); }
  void remember(Sequence& ended);

  // Goes on with a draft that has the same taps and state as the last one.
  void replace_drafter(Drafter& drafter);

 private:
  struct Stream {
    Sequence* sequence;
    int most;
    double row_seconds;
    double branch_seconds;
    bool drafted = false;  // True while the draft model may still add tokens.
  };

  [[nodiscard]] Offer offer_of(const Stream& stream, int hoped_for) const;
  [[nodiscard]] std::vector<Verified> choose(std::span<const Stream> streams, Yield& yield,
                                             int hoped_for) const;
  [[nodiscard]] bool pass_pays(std::span<const Stream> streams, const Yield& plain) const;
  void run_drafter(std::span<Stream> streams, Yield& plain);
  void take_draft_tokens(Stream& stream, const Rows& logits) const;
  void reserve(Sequence& sequence, const Verified& verified, StepWork& work);
  void learn(const DraftTokens& drafted, std::span<const TokenId> drawn, DraftStats& stats);
  void note_rows(Sequence& sequence, std::span<const Rows> taps, int row, int count,
                 int output) const;
  void follow_branch(Sequence& sequence, std::span<const Rows> taps);

  DraftOptions options_;
  Drafter* drafter_;
  bool drafter_runs_;
  int vocab_size_;
  ThreadPool* threads_;
  Batch batch_;
  BranchPages branch_pages_;
  std::optional<NgramDrafter> ngram_drafter_;
  Acceptance acceptance_;
  // Acceptance by position, for predicting what another pass would gain.
  std::array<Rate, kMostDraftTokens> drafter_rates_;
  double pass_seconds_ = 0;
  double drafting_seconds_ = 0;
  Surcharge surcharge_;  // For the step that is being planned.
  int steps_without_drafter_ = 0;
};

}  // namespace tandem
