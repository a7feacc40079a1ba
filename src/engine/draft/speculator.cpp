#include "engine/draft/speculator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/portable_math.h"
#include "engine/logits.h"

namespace tandem {
namespace {

// A drafter that does not pay still makes a guess this often, so that we notice when it would.
constexpr int kStepsBetweenTrials = 32;
// In steps of the target. A pass that took longer was probably held up by the system.
constexpr double kLongestPass = 2;
// One guess of a drafter's may lose to those from the text, where a few would win.
constexpr int kPassesAhead = 3;

void drop_forbidden_guesses(Sequence& sequence) {
  if (!sequence.matcher) return;
  sequence.guesses.keep(sequence.matcher->count_allowed(sequence.guesses.tokens()));
}

// In place of the guesses so far, unless those reach further.
void guess_forced_text(Sequence& sequence, int most) {
  if (!sequence.matcher) return;
  drop_forbidden_guesses(sequence);
  const std::vector<TokenId> forced = sequence.matcher->forced_tokens(most);
  if (std::ssize(forced) <= sequence.guesses.count()) return;
  sequence.guesses.keep(0);
  for (const TokenId& token : forced) {
    sequence.guesses.add(token,
                         Acceptance::forced_kind(&token == &forced.back(), sequence.greedy()));
  }
}

}  // namespace

Speculator::Speculator(const Setup& setup, PagePool& pool)
    : setup_(setup), batch_(pool.new_batch()) {
  if (setup.lookup) lookup_.emplace();
}

void Speculator::guess(Scheduler::Step& step, const StepCost& cost) {
  // A prompt's rows already make the most of reading the weights.
  if (step.work.prompt_keys > 0 || (!lookup_ && setup_.drafter == nullptr)) return;
  std::vector<Stream> streams;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    const int most = std::min(sequence.room_for_guesses(), setup_.length.value_or(kMostGuesses));
    if (most <= 0) continue;
    StepWork row;
    row.add_prompt(sequence.state.length(), 1, 1);
    streams.push_back({&sequence, most, cost.seconds(row) - cost.seconds({})});
    sequence.guesses.rows = {sequence.state.tokens().back()};
    if (lookup_) lookup_->guess(sequence.state, sequence.greedy(), most, sequence.guesses);
    guess_forced_text(sequence, most);
  }
  Yield yield{static_cast<double>(step.work.rows), cost.seconds(step.work)};
  if (setup_.drafter != nullptr) {
    run_drafter(streams, yield);
    for (const Stream& stream : streams) drop_forbidden_guesses(*stream.sequence);
  }

  const std::vector<int> counts = choose(streams, yield, 0);
  for (size_t index = 0; index < streams.size(); ++index) {
    Sequence& sequence = *streams[index].sequence;
    if (counts[index] == 0 || !sequence.state.reserve(1 + counts[index])) continue;
    sequence.guesses.checked = counts[index];
    step.work.add_prompt(sequence.state.length(), counts[index], counts[index]);
  }
}

// With `hoped_for` more guesses, as good as usual, for each stream that the drafter has in hand.
std::vector<int> Speculator::choose(std::span<const Stream> streams, Yield& yield,
                                    int hoped_for) const {
  std::vector<Offer> offers;
  for (const Stream& stream : streams) {
    const Guesses& guesses = stream.sequence->guesses;
    Offer& offer = offers.emplace_back(Offer{{}, stream.row_seconds});
    const int kept = stream.drafted && stream.from_text && hoped_for > 0 ? 0 : guesses.count();
    for (const int kind : std::span(guesses.kinds).first(kept)) {
      offer.chances.push_back(acceptance_.chance(kind));
    }
    const int end = stream.drafted ? std::min(stream.most, kept + hoped_for) : 0;
    for (int position = kept; position < end; ++position) {
      offer.chances.push_back(drafter_rates_[position].value());
    }
  }
  // To a step that takes for ever, any guess is worth its row.
  if (setup_.length) yield.seconds = std::numeric_limits<double>::infinity();
  return choose_guesses(offers, kGuessRows, yield);
}

bool Speculator::pass_pays(std::span<const Stream> streams, const Yield& plain) const {
  const Drafter::Traits& traits = setup_.drafter->traits();
  Yield without = plain;
  static_cast<void>(choose(streams, without, 0));
  for (int passes = 1; passes <= (traits.block_rows > 0 ? 1 : kPassesAhead); ++passes) {
    Yield with{plain.tokens, plain.seconds + passes * pass_seconds_};
    static_cast<void>(choose(streams, with, passes * traits.guesses_per_pass));
    if (without.gains_by(with)) return true;
  }
  return false;
}

void Speculator::run_drafter(std::span<Stream> streams, Yield& plain) {
  Drafter& drafter = *setup_.drafter;
  const Drafter::Traits& traits = drafter.traits();
  int rows = 0;
  for (Stream& stream : streams) {
    const Guesses& guesses = stream.sequence->guesses;
    const bool text_is_better =
        guesses.count() > 0 && acceptance_.chance(guesses.kinds[0]) >= drafter_rates_[0].value();
    if (text_is_better || !drafter.can_guess(stream.sequence->state, guesses)) continue;
    rows += traits.block_rows;
    stream.drafted = rows <= kStepRows;
  }

  for (bool trial = ++steps_without_drafter_ > kStepsBetweenTrials;; trial = false) {
    if (!setup_.length && !trial && !pass_pays(streams, plain)) return;
    std::vector<Stream*> active;
    std::vector<Drafter::Stretch> stretches;
    for (Stream& stream : streams) {
      Sequence& sequence = *stream.sequence;
      const int count = stream.from_text ? 0 : sequence.guesses.count();
      stream.drafted = stream.drafted && count < stream.most &&
                       sequence.state.reserve(std::max(count + 1, traits.block_rows));
      if (!stream.drafted) continue;
      if (std::exchange(stream.from_text, false)) sequence.guesses.keep(0);
      active.push_back(&stream);
      stretches.push_back({&sequence.state, &sequence.guesses, sequence.guesses.rows});
    }
    if (active.empty()) return;

    const auto start = Sequence::Clock::now();
    const Rows logits = drafter.extend(stretches, batch_);
    setup_.threads->for_each(std::ssize(active), [&](int64_t index, int /*thread*/) {
      const int each = traits.guesses_per_pass;
      take_guesses(*active[index], logits.slice(static_cast<int>(index) * each, each));
    });
    const double took = std::chrono::duration<double>(Sequence::Clock::now() - start).count();
    pass_seconds_ = std::lerp(pass_seconds_, std::min(took, kLongestPass * plain.seconds), 0.1);
    plain.seconds += pass_seconds_;
    steps_without_drafter_ = 0;
    if (traits.block_rows > 0) return;
  }
}

void Speculator::take_guesses(Stream& stream, const Rows& logits) const {
  Sequence& sequence = *stream.sequence;
  const std::span<const TokenId> vocabulary = setup_.drafter->traits().vocabulary;
  static thread_local std::vector<float> spread;
  try {
    for (int row = 0; row < logits.count && sequence.guesses.count() < stream.most; ++row) {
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
      sequence.guesses.add(token, Acceptance::model_kind(probability, sequence.greedy()));
    }
  } catch (const Error&) {
    stream.drafted = false;  // Its logits are not finite, which is no fault of the answer's.
  }
}

void Speculator::follow(const Scheduler::Step& step, std::span<const Rows> taps) {
  if (setup_.drafter == nullptr) return;
  std::vector<Drafter::Stretch> stretches;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    stretches.push_back({&sequence.state, &sequence.guesses, sequence.step_tokens(slice)});
  }
  setup_.drafter->follow(stretches, taps, batch_);
}

void Speculator::learn(const Guesses& guesses, std::span<const TokenId> drawn, DraftStats& stats) {
  stats.steps += guesses.checked > 0 ? 1 : 0;
  for (int position = 0; position < guesses.checked; ++position) ++stats.checked[position];
  // The last token drawn also judges the first guess that was not checked, at no cost.
  for (int position = 0; position < std::min<int>(guesses.count(), drawn.size()); ++position) {
    const bool right = guesses.tokens()[position] == drawn[position];
    const int kind = guesses.kinds[position];
    acceptance_.learn(kind, right);
    if (Acceptance::is_from_model(kind)) drafter_rates_[position].learn(right);
    if (right && position < guesses.checked) ++stats.accepted[position];
  }
}

void Speculator::settle(const Scheduler::Step& step, std::span<const Rows> taps,
                        Scheduler& scheduler, DraftStats& stats) {
  int first_row = 0;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    SequenceState& state = sequence.state;
    Guesses& guesses = sequence.guesses;
    int kept_rows = slice.tokens;
    if (guesses.count() > 0) {
      learn(guesses, state.tokens().last(state.pending()), stats);
      const int accepted = std::max(0, state.pending() - 1);
      scheduler.commit(sequence, accepted);
      kept_rows += accepted;
    }
    state.release_unused();
    if (setup_.drafter != nullptr) {
      guesses.keep_taps(taps, first_row + kept_rows - 1, state.computed() - 1);
    }
    first_row += slice.tokens + guesses.checked;
    guesses.keep(0);
    guesses.checked = 0;
  }
}

void Speculator::remember(const Sequence& ended) {
  if (lookup_) lookup_->remember(ended.state, ended.summary().prompt_tokens);
}

}  // namespace tandem
