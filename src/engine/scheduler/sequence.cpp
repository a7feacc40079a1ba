#include "engine/scheduler/sequence.h"

#include <algorithm>
#include <utility>

#include "engine/logits.h"

namespace tandem {
namespace {

double seconds(Sequence::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace

Sequence::Sequence(PagePool& pool, const Digest& root, GenerationRequest request,
                   PlacedImages images, int context_length, std::shared_ptr<Channel> channel,
                   int index)
    : Job(pool, root, std::move(request.prompt), std::move(images)),
      adapter(std::move(request.adapter)),
      sampler_(request.sampling, state.tokens()),
      max_tokens_(std::min<int64_t>(request.max_tokens.value_or(context_length),
                                    context_length - state.length())),
      min_tokens_(request.min_tokens),
      end_tokens_(std::move(request.end_tokens)),
      logprobs_(request.logprobs),
      prompt_keys_(std::move(request.prompt_keys)),
      publisher_(request.publisher),
      reports_progress_(request.reports_progress),
      channel_(std::move(channel)),
      index_(index) {
  summary_.prompt_tokens = state.length();
  share = request.share;
  if (request.score_prompt) score_from = 0;
  if (request.constraint) matcher.emplace(std::move(request.constraint), end_tokens_);
  if (matcher && matcher->finished()) end(FinishReason::stop);
  for (const TokenId id : request.resumed) {
    if (matcher && !ended_ && !matcher->allows(id)) {
      fail<RequestError>("the tokens to resume from break the constraint. Send it afresh.");
    }
    if (!ended_) yield({id, 0, {}});
  }
}

GeneratedToken Sequence::describe(TokenId id, std::span<const float> logits) const {
  const double normalizer = log_normalizer(logits);
  const auto logprob = [&](TokenId token) {
    return static_cast<float>(logits[token] - normalizer);
  };
  GeneratedToken token{id, logprob(id), {}};
  for (const TokenId other : likeliest(logits, logprobs_.value_or(0))) {
    token.alternatives.push_back({other, logprob(other)});
  }
  return token;
}

void Sequence::score_prompt(const Rows& logits) {
  for (int row = 0; row < logits.count && *score_from + 1 < state.length(); ++row) {
    scored_.tokens.push_back(describe(state.tokens()[++*score_from], logits[row]));
  }
  if (state.pending() > 0) return;
  events_.push_back({index_, std::move(scored_)});
  score_from.reset();
}

int Sequence::max_draft_tokens() const {
  return score_from ? 0 : static_cast<int>(max_tokens_ - summary_.output_tokens - 1);
}

std::span<const TokenId> Sequence::banned_after(int more_tokens) const {
  const bool may_end = summary_.output_tokens + more_tokens >= min_tokens_;
  return may_end ? std::span<const TokenId>() : end_tokens_;
}

TokenId Sequence::foresee(std::span<const float> logits) const {
  return sampler_.draw_after(drafted.tokens().first(drafted.modelled), logits,
                             banned_after(drafted.modelled));
}

std::span<const TokenId> Sequence::step_tokens(const Scheduler::Slice& slice) const {
  if (drafted.checked > 0) return std::span(drafted.rows).first(1 + drafted.checked);
  return state.tokens().subspan(state.computed(), slice.tokens);
}

// Samples before masking: a model mostly obeys its constraint, and checking one token costs far
// less than checking all.
TokenId Sequence::draw_allowed(std::span<const float> logits) {
  TokenId id = sampler_.draw(logits, banned_after(0));
  if (!matcher || matcher->allows(id)) return id;
  static thread_local std::vector<float> allowed;
  allowed.assign(logits.size(), Sampler::kBannedLogit);
  matcher->copy_allowed(logits, allowed);
  id = sampler_.draw(allowed, banned_after(0));
  if (matcher->allows(id)) return id;
  fail(
      "No token can go on within the answer's format. Loosen it, lower min_tokens, or take its "
      "tokens out of stop_token_ids.");
}

void Sequence::draw(std::span<const float> logits) {
  const TokenId id = draw_allowed(logits);
  yield(logprobs_ ? describe(id, logits) : GeneratedToken{id, 0, {}});
  ++drawn_;
}

void Sequence::yield(GeneratedToken token) {
  const TokenId id = token.id;
  sampler_.accept(id);
  events_.push_back({index_, std::move(token)});
  state.append(id);
  if (matcher) matcher->accept(id);
  if (std::ranges::count(end_tokens_, id) > 0 || (matcher && matcher->finished())) {
    end(FinishReason::stop);
  }
  if (++summary_.output_tokens == max_tokens_) end(FinishReason::length);
}

void Sequence::advance(const Rows& all, int first, int count, Clock::time_point step_start) {
  const Rows logits = all.slice(first, count);
  if (!first_step_) first_step_ = step_start;
  try {
    if (score_from) score_prompt(logits);
    if (state.pending() > 0) {
      if (reports_progress_ && !prompt_done_) {
        events_.push_back({index_, PromptProgress{state.computed(), reused_tokens(), state.length(),
                                                  seconds(Clock::now() - *first_step_)}});
      }
      return;
    }
    if (!std::exchange(prompt_done_, true)) {
      summary_.cached_tokens = std::clamp(reused_tokens() - channel_->computed_elsewhere(index_), 0,
                                          summary_.prompt_tokens);
    }
    if (max_tokens_ == 0) end(FinishReason::length);
    for (int ahead = 0; !ended_; ++ahead) {
      draw(logits[logits.count - 1 - drafted.checked + ahead]);
      if (ahead < drafted.checked && drafted.tokens()[ahead] == state.tokens().back()) continue;
      const Branch* branch = drafted.verified_branch(ahead, state.tokens().back());
      if (branch != nullptr && !ended_) {
        draw(all[branch->output]);
        drafted.accepted_branch = branch;
      }
      break;
    }
  } catch (const Error& error) {
    // The constraint allows no token, or the logits are not finite. A retry would fail too.
    fail_with(error.what(), /*request_at_fault=*/true);
  }
}

void Sequence::report(Clock::time_point now, EngineStats& stats, EngineObserver* observer) {
  if (!prompt_done_) return;
  const bool is_first = !last_token_;
  if (is_first) {
    summary_.prefill_seconds = seconds(now - *first_step_);
    stats.prompt_tokens += summary_.prompt_tokens;
    stats.cached_tokens += summary_.cached_tokens;
  }
  const int drawn = std::exchange(drawn_, 0);
  if (drawn == 0) return;
  stats.output_tokens += drawn;
  const double gap = seconds(now - last_token_.value_or(arrival_));
  last_token_ = now;
  if (!is_first) summary_.decode_seconds += gap;
  if (observer == nullptr) return;
  if (is_first) observer->first_token(gap);
  // Tokens from the same step split its latency.
  for (int index = is_first ? 1 : 0; index < drawn; ++index) {
    observer->next_token(is_first ? 0 : gap / drawn);
  }
}

void Sequence::heed_reader() {
  const Channel::Wish wish = channel_->wish(index_);
  paused = wish == Channel::Wish::pause;
  held = wish == Channel::Wish::hold;
  if (wish == Channel::Wish::stop) end(FinishReason::stop);
  if (wish == Channel::Wish::cancel) end(FinishReason::cancelled);
}

void Sequence::end(FinishReason reason, std::string error) {
  if (std::exchange(ended_, true)) return;
  summary_.finish_reason = reason;
  summary_.error = std::move(error);
  summary_.queue_seconds = seconds(first_step_.value_or(Clock::now()) - arrival_);
}

void Sequence::fail_with(std::string error, bool request_at_fault) {
  summary_.request_at_fault = request_at_fault;
  end(FinishReason::error, std::move(error));
}

void Sequence::deliver() {
  if (ended_) {
    events_.push_back({index_, summary_});
    // Tells a KV transfer that no more pages are needed.
    channel_->note_present(index_, state.length());
  } else if (held) {
    channel_->note_present(index_, running() ? std::optional(state.computed()) : std::nullopt);
  }
  for (GenerationEvent& event : events_) channel_->send(std::move(event));
  events_.clear();
}

}  // namespace tandem
