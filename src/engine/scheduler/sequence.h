#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "engine/channel.h"
#include "engine/sampling/sampler.h"
#include "engine/scheduler/scheduler.h"
#include "engine/speculative/draft_tokens.h"
#include "text/grammar/matcher.h"

namespace tandem {

// One request inside the engine: turns its logits into tokens, and knows when it has ended.
class Sequence : public Job {
 public:
  using Clock = std::chrono::steady_clock;

  Sequence(PagePool& pool, const Digest& root, GenerationRequest request, int context_length,
           std::shared_ptr<Channel> channel, int index);

  DraftTokens drafted;
  std::optional<grammar::Matcher> matcher;

  [[nodiscard]] int room_for_drafts() const;
  [[nodiscard]] bool greedy() const { return sampler_.greedy(); }
  // The token that it would draw after its guesses, if the model gave these logits.
  [[nodiscard]] TokenId foresee(std::span<const float> logits) const;
  // Its rows in a step that is not committed yet: those of the slice, and the guesses to check.
  [[nodiscard]] std::span<const TokenId> step_tokens(const Scheduler::Slice& slice) const;

  // Takes the logits that a committed step gave it, which may be none, and draws for as long as the
  // guesses hold. Sequences may do this side by side, and a fault in the logits ends only this one.
  void advance(const Rows& logits, Clock::time_point step_start);
  // Adds what the last advance() did to the counts.
  void report(Clock::time_point now, EngineStats& stats, EngineObserver* observer);

  // Pauses, resumes or ends it, as its reader wants.
  void heed_reader();
  void end(FinishReason reason, std::string error = "");
  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] const GenerationSummary& summary() const { return summary_; }

  void tag_prompt() const { state.tag_pages(summary_.prompt_tokens, prompt_keys_, publisher_); }

  // Passes on the events since the last call. It is not called again once the sequence has ended.
  void deliver();

 private:
  void score_prompt(const Rows& logits);
  [[nodiscard]] std::span<const TokenId> banned_after(int more_tokens) const;
  [[nodiscard]] TokenId draw_allowed(std::span<const float> logits);
  void draw(std::span<const float> logits);
  void yield(GeneratedToken token);
  [[nodiscard]] GeneratedToken describe(TokenId id, std::span<const float> logits) const;

  Sampler sampler_;
  int64_t max_tokens_;
  int64_t min_tokens_;
  std::vector<TokenId> end_tokens_;
  std::optional<int> logprobs_;
  std::vector<uint64_t> prompt_keys_;
  uint64_t publisher_;
  std::shared_ptr<Channel> channel_;
  int index_;

  ScoredPrompt scored_;
  std::vector<GenerationEvent> events_;
  GenerationSummary summary_;
  bool prompt_done_ = false;
  int drawn_ = 0;  // Since the last report.
  bool ended_ = false;
  Clock::time_point arrival_ = Clock::now();
  std::optional<Clock::time_point> first_step_;
  std::optional<Clock::time_point> last_token_;
};

inline Sequence& sequence_of(const Scheduler::Slice& slice) {
  return static_cast<Sequence&>(*slice.job);
}

}  // namespace tandem
