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

// Runs one request inside the engine: turns its logits into tokens, and knows when it has ended.
class Sequence : public Job {
 public:
  using Clock = std::chrono::steady_clock;

  Sequence(PagePool& pool, const Digest& root, GenerationRequest request, PlacedImages images,
           int context_length, std::shared_ptr<Channel> channel, int index);

  DraftTokens drafted;
  std::optional<grammar::Matcher> matcher;
  std::shared_ptr<const Adapter> adapter;

  [[nodiscard]] int max_draft_tokens() const;
  [[nodiscard]] bool greedy() const { return sampler_.greedy(); }
  // Tells whether nothing but the largest logit decides its next few tokens.
  [[nodiscard]] bool takes_likeliest() const {
    return sampler_.takes_likeliest() && summary_.output_tokens >= min_tokens_;
  }
  // Returns the token that it would sample from these logits, after the draft tokens that the draft
  // model has had its say on.
  [[nodiscard]] TokenId foresee(std::span<const float> logits) const;
  // Returns its rows in an uncommitted step: the slice's tokens, and the draft tokens to verify.
  [[nodiscard]] std::span<const TokenId> step_tokens(const Scheduler::Slice& slice) const;

  // Takes a committed step's logits, of which `count` from `first` on are its own, and samples
  // until a draft token is rejected. Sequences may do this in parallel, and bad logits end only
  // this one.
  void advance(const Rows& all, int first, int count, Clock::time_point step_start);
  // Adds what the last advance() did to the counts.
  void report(Clock::time_point now, EngineStats& stats, EngineObserver* observer);

  // Pauses, resumes or ends it, as its reader wants.
  void heed_reader();
  void end(FinishReason reason, std::string error = "");
  void fail_with(std::string error, bool request_at_fault);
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
  bool reports_progress_;
  std::shared_ptr<Channel> channel_;
  int index_;

  ScoredPrompt scored_;
  std::vector<GenerationEvent> events_;
  GenerationSummary summary_;
  bool prompt_done_ = false;
  int drawn_ = 0;  // Tokens sampled since the last report().
  bool ended_ = false;
  Clock::time_point arrival_ = Clock::now();
  std::optional<Clock::time_point> first_step_;
  std::optional<Clock::time_point> last_token_;
};

inline Sequence& sequence_of(const Scheduler::Slice& slice) {
  return static_cast<Sequence&>(*slice.job);
}

}  // namespace tandem
