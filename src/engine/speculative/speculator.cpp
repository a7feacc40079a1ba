#include "engine/speculative/speculator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/portable_math.h"
#include "engine/logits.h"

namespace tandem {
namespace {

// A draft model that does not pay off still runs this often, to notice when it would.
constexpr int kStepsBetweenTrials = 32;
// This is measured in steps of the target. A longer pass was probably delayed by the system.
constexpr double kLongestPass = 2;
// The planner looks this many passes ahead: one token from the draft model may lose to the n-gram
// tokens where several would win.
constexpr int kPassesAhead = 3;

void drop_forbidden_drafts(Sequence& sequence) {
  if (!sequence.matcher) return;
  sequence.drafted.keep(sequence.matcher->count_allowed(sequence.drafted.tokens()));
}

// Replaces the draft tokens with those that the constraint forces, if these reach further.
void draft_forced_text(Sequence& sequence, int most) {
  if (!sequence.matcher) return;
  drop_forbidden_drafts(sequence);
  const std::vector<TokenId> forced = sequence.matcher->forced_tokens(most);
  if (std::ssize(forced) <= sequence.drafted.count()) return;
  sequence.drafted.keep(0);
  for (const TokenId& token : forced) {
    sequence.drafted.add(token,
                         Acceptance::forced_kind(&token == &forced.back(), sequence.greedy()));
  }
}

}  // namespace

Speculator::Speculator(const Setup& setup, PagePool& pool)
    : setup_(setup), batch_(pool.new_batch()) {
  if (setup.lookup) ngram_drafter_.emplace();
}

void Speculator::propose(Scheduler::Step& step, const StepCost& cost) {
  // A prompt's rows already make the most of reading the weights.
  if (step.work.prompt_keys > 0 || (!ngram_drafter_ && setup_.drafter == nullptr)) return;
  std::vector<Stream> streams;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    const int most =
        std::min(sequence.max_draft_tokens(), setup_.length.value_or(kMostDraftTokens));
    if (most <= 0) continue;
    StepWork row;
    row.add_prompt(sequence.state.length(), 1, 1);
    streams.push_back({&sequence, most, cost.seconds(row) - cost.seconds({})});
    sequence.drafted.rows = {sequence.state.tokens().back()};
    if (ngram_drafter_)
      ngram_drafter_->propose(sequence.state, sequence.greedy(), most, sequence.drafted);
    draft_forced_text(sequence, most);
  }
  Yield yield{static_cast<double>(step.work.rows), cost.seconds(step.work)};
  if (setup_.drafter != nullptr) {
    run_drafter(streams, yield);
    for (const Stream& stream : streams) drop_forbidden_drafts(*stream.sequence);
  }

  const std::vector<int> counts = choose(streams, yield, 0);
  for (size_t index = 0; index < streams.size(); ++index) {
    Sequence& sequence = *streams[index].sequence;
    if (counts[index] == 0 || !sequence.state.reserve(1 + counts[index])) continue;
    sequence.drafted.checked = counts[index];
    step.work.add_prompt(sequence.state.length(), counts[index], counts[index]);
  }
}

// Returns how many draft tokens to verify for each sequence. It assumes `hoped_for` more tokens, at
// the usual acceptance rates, for each sequence that the draft model is working on.
std::vector<int> Speculator::choose(std::span<const Stream> streams, Yield& yield,
                                    int hoped_for) const {
  std::vector<Offer> offers;
  for (const Stream& stream : streams) {
    const DraftTokens& drafted = stream.sequence->drafted;
    Offer& offer = offers.emplace_back(Offer{{}, stream.row_seconds});
    const int kept = stream.drafted && stream.from_text && hoped_for > 0 ? 0 : drafted.count();
    for (const int kind : std::span(drafted.kinds).first(kept)) {
      offer.chances.push_back(acceptance_.chance(kind));
    }
    const int end = stream.drafted ? std::min(stream.most, kept + hoped_for) : 0;
    for (int position = kept; position < end; ++position) {
      offer.chances.push_back(drafter_rates_[position].value());
    }
  }
  // A fixed length verifies every token: in an infinitely long step, each is worth its row.
  if (setup_.length) yield.seconds = std::numeric_limits<double>::infinity();
  return choose_draft_tokens(offers, kDraftRows, yield);
}

bool Speculator::pass_pays(std::span<const Stream> streams, const Yield& plain) const {
  const Drafter::Traits& traits = setup_.drafter->traits();
  Yield without = plain;
  static_cast<void>(choose(streams, without, 0));
  for (int passes = 1; passes <= (traits.block_rows > 0 ? 1 : kPassesAhead); ++passes) {
    Yield with{plain.tokens, plain.seconds + passes * pass_seconds_};
    static_cast<void>(choose(streams, with, passes * traits.tokens_per_pass));
    if (without.gains_by(with)) return true;
  }
  return false;
}

void Speculator::run_drafter(std::span<Stream> streams, Yield& plain) {
  Drafter& drafter = *setup_.drafter;
  const Drafter::Traits& traits = drafter.traits();
  int rows = 0;
  for (Stream& stream : streams) {
    const DraftTokens& drafted = stream.sequence->drafted;
    const bool text_is_better =
        drafted.count() > 0 && acceptance_.chance(drafted.kinds[0]) >= drafter_rates_[0].value();
    if (text_is_better || !drafter.can_draft(stream.sequence->state, drafted)) continue;
    rows += traits.block_rows;
    stream.drafted = rows <= kStepRows;
  }

  for (bool trial = ++steps_without_drafter_ > kStepsBetweenTrials;; trial = false) {
    if (!setup_.length && !trial && !pass_pays(streams, plain)) return;
    std::vector<Stream*> active;
    std::vector<Drafter::SequenceRows> sequences;
    for (Stream& stream : streams) {
      Sequence& sequence = *stream.sequence;
      const int count = stream.from_text ? 0 : sequence.drafted.count();
      stream.drafted = stream.drafted && count < stream.most &&
                       sequence.state.reserve(std::max(count + 1, traits.block_rows));
      if (!stream.drafted) continue;
      if (std::exchange(stream.from_text, false)) sequence.drafted.keep(0);
      active.push_back(&stream);
      sequences.push_back({&sequence.state, &sequence.drafted, sequence.drafted.rows});
    }
    if (active.empty()) return;

    const auto start = Sequence::Clock::now();
    const Rows logits = drafter.extend(sequences, batch_);
    setup_.threads->for_each(std::ssize(active), [&](int64_t index, int /*thread*/) {
      const int each = traits.tokens_per_pass;
      take_draft_tokens(*active[index], logits.slice(static_cast<int>(index) * each, each));
    });
    const double took = std::chrono::duration<double>(Sequence::Clock::now() - start).count();
    pass_seconds_ = std::lerp(pass_seconds_, std::min(took, kLongestPass * plain.seconds), 0.1);
    plain.seconds += pass_seconds_;
    steps_without_drafter_ = 0;
    if (traits.block_rows > 0) return;
  }
}

void Speculator::take_draft_tokens(Stream& stream, const Rows& logits) const {
  Sequence& sequence = *stream.sequence;
  const std::span<const TokenId> vocabulary = setup_.drafter->traits().vocabulary;
  static thread_local std::vector<float> spread;
  try {
    for (int row = 0; row < logits.count && sequence.drafted.count() < stream.most; ++row) {
      const std::span<const float> own = logits[row];
      spread.assign(setup_.vocabulary, Sampler::kBannedLogit);
      for (size_t index = 0; index < vocabulary.size(); ++index) {
        spread[vocabulary[index]] = own[index];
      }
      if (vocabulary.empty()) {
        std::copy_n(own.begin(), std::min(own.size(), spread.size()), spread.begin());
      }
      const TokenId token = sequence.foresee(spread);
      const double probability =
          portable::exp(std::max(-20.0, spread[token] - log_normalizer(own)));
      sequence.drafted.add(token, Acceptance::model_kind(probability, sequence.greedy()));
    }
  } catch (const Error&) {
    stream.drafted = false;  // The draft's logits are not finite. That must not fail the request.
  }
}

void Speculator::follow(const Scheduler::Step& step, std::span<const Rows> taps) {
  if (setup_.drafter == nullptr) return;
  std::vector<Drafter::SequenceRows> sequences;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    sequences.push_back({&sequence.state, &sequence.drafted, sequence.step_tokens(slice)});
  }
  setup_.drafter->follow(sequences, taps, batch_);
}

void Speculator::learn(const DraftTokens& drafted, std::span<const TokenId> drawn,
                       DraftStats& stats) {
  stats.steps += drafted.checked > 0 ? 1 : 0;
  for (int position = 0; position < drafted.checked; ++position) ++stats.checked[position];
  // The last sampled token also judges the first unverified draft token, at no cost.
  for (int position = 0; position < std::min<int>(drafted.count(), drawn.size()); ++position) {
    const bool right = drafted.tokens()[position] == drawn[position];
    const int kind = drafted.kinds[position];
    acceptance_.learn(kind, right);
    if (Acceptance::is_from_model(kind)) drafter_rates_[position].learn(right);
    if (right && position < drafted.checked) ++stats.accepted[position];
  }
}

void Speculator::settle(const Scheduler::Step& step, std::span<const Rows> taps,
                        Scheduler& scheduler, DraftStats& stats) {
  int first_row = 0;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    SequenceState& state = sequence.state;
    DraftTokens& drafted = sequence.drafted;
    int kept_rows = slice.tokens;
    if (drafted.count() > 0) {
      learn(drafted, state.tokens().last(state.pending()), stats);
      const int accepted = std::max(0, state.pending() - 1);
      scheduler.commit(sequence, accepted);
      kept_rows += accepted;
    }
    state.release_unused();
    if (setup_.drafter != nullptr) {
      drafted.keep_taps(taps, first_row + kept_rows - 1, state.computed() - 1);
    }
    first_row += slice.tokens + drafted.checked;
    drafted.keep(0);
    drafted.checked = 0;
  }
}

void Speculator::remember(const Sequence& ended) {
  if (ngram_drafter_) ngram_drafter_->remember(ended.state, ended.summary().prompt_tokens);
}

}  // namespace tandem
