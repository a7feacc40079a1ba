#pragma once

#include <optional>

#include "engine/scheduler/sequence.h"
#include "engine/speculative/acceptance.h"
#include "engine/speculative/draft_plan.h"
#include "engine/speculative/drafter.h"
#include "engine/speculative/ngram_drafter.h"

namespace tandem {

// Adds guessed tokens to the steps that have only streams. A guess stands if the model draws that
// very token, so nothing here can change an answer: only how soon it comes.
class Speculator {
 public:
  struct Setup {
    bool lookup;
    Drafter* drafter;           // May be null.
    std::optional<int> length;  // Guesses in each step, in place of as many as pay.
    int vocabulary;
    ThreadPool* threads;
  };

  Speculator(const Setup& setup, PagePool& pool);

  // Leaves each stream's guesses with it, takes pages for them, and adds them to the step's work.
  void propose(Scheduler::Step& step, const StepCost& cost);
  // Once the model has run, and before the step is committed.
  void follow(const Scheduler::Step& step, std::span<const Rows> taps);
  // Once tokens are drawn. Keeps the state of the accepted guesses, and learns from all of them.
  void settle(const Scheduler::Step& step, std::span<const Rows> taps, Scheduler& scheduler,
              DraftStats& stats);
  void remember(const Sequence& ended);

 private:
  struct Stream {
    Sequence* sequence;
    int most;
    double row_seconds;
    bool drafted = false;   // By the drafter, which may still add to its guesses.
    bool from_text = true;  // Its guesses are, until the drafter's first pass replaces them.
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
  std::array<Rate, kMostDraftTokens> drafter_rates_;  // By position, for guesses not yet made.
  double pass_seconds_ = 0;
  int steps_without_drafter_ = 0;
};

}  // namespace tandem
