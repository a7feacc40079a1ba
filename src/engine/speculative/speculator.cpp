#include "engine/speculative/speculator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/log.h"
#include "engine/speculative/draft_chain.h"

namespace tandem {
namespace {

// A draft model that does not pay off still runs this often, to notice when it would.
constexpr int kStepsBetweenTrials = 32;
// This is measured in steps of the target. A longer pass was probably delayed by the system.
constexpr double kLongestPass = 2;
// The planner looks this many passes ahead: one token from the draft model may lose to the n-gram
// tokens where several would win.
constexpr int kPassesAhead = 3;
// Where an n-gram token is wrong, a draft model is right about this much as often as elsewhere.
constexpr double kMendedShare = 0.5;
// Running requests hold at most about this much for a learner, outside the memory budget.
constexpr size_t kMostServedBytes = size_t{256} << 20;

// A branch reads its keys apart from the chain, and copies a page.
void add_branch_work(int position, StepWork& work) {
  work.add_decode(position + 2 * kPagePositions);
}

}  // namespace

Speculator::Speculator(const DraftOptions& options, Drafter* drafter, const Model& model,
                       const Device& device, PagePool& pool)
    : options_(options),
      drafter_(drafter),
      drafter_runs_(drafter != nullptr && (!options.learner || options.learner->has_draft())),
      vocab_size_(model.info().vocab_size),
      threads_(device.pool),
      batch_(pool.new_batch()),
      branch_pages_(pool, model, device) {
  options_.head = nullptr;  // It would keep its files mapped.
  if (options.lookup) ngram_drafter_.emplace();
  if (!branch_pages_.are_possible() && options.branches > 0)
    log::warn("--draft-branches has no effect, since this model or device cannot verify branches.");
  if (!branch_pages_.are_possible() || (options.length && !options.branches)) options_.branches = 0;
}

void Speculator::replace_drafter(Drafter& drafter) {
  drafter_ = &drafter;
  drafter_runs_ = true;
  drafter_rates_.fill(Rate());
}

void Speculator::propose(Scheduler::Step& step, const StepCost& cost) {
  drafting_seconds_ = 0;
  // A prompt's rows already make the most of reading the weights.
  if (step.work.prompt_keys > 0 || (!ngram_drafter_ && !drafter_runs_)) return;
  Yield yield{static_cast<double>(step.work.rows), cost.seconds(step.work)};
  const auto cheap_rows = static_cast<int>(StepCost::kFirstRows - step.work.decode_rows);
  surcharge_ = {cheap_rows, cheap_rows > 0 ? cost.later_row_surcharge() : 0};
  std::vector<Stream> streams;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    DraftTokens& drafted = sequence.drafted;
    const int most =
        std::min(sequence.max_draft_tokens(), options_.length.value_or(kMostDraftTokens));
    if (most <= 0) continue;
    StepWork with_row = step.work;
    with_row.add_draft_tokens(sequence.state.length(), 1);
    StepWork with_branch = step.work;
    add_branch_work(sequence.state.length(), with_branch);
    const double row_seconds = cost.seconds(with_row) - yield.seconds;
    streams.push_back({&sequence, most, row_seconds,
                       std::max(row_seconds, cost.seconds(with_branch) - yield.seconds)});
    drafted.rows = {sequence.state.tokens().back()};
    if (ngram_drafter_) ngram_drafter_->propose(sequence.state, sequence.greedy(), most, drafted);
    draft_forced_text(sequence, most);
    drafted.text_tokens.assign(drafted.tokens().begin(), drafted.tokens().end());
    drafted.text_kinds = drafted.kinds;
  }
  if (drafter_runs_) {
    run_drafter(streams, yield);
    for (const Stream& stream : streams) drop_forbidden_drafts(*stream.sequence);
  }
  const std::vector<Verified> chosen = choose(streams, yield, 0);
  for (size_t index = 0; index < streams.size(); ++index)
    reserve(*streams[index].sequence, chosen[index], step.work);
}

void Speculator::reserve(Sequence& sequence, const Verified& verified, StepWork& work) {
  SequenceState& state = sequence.state;
  if (!state.reserve(1 + verified.count)) return;
  sequence.drafted.checked = verified.count;
  work.add_draft_tokens(state.length(), verified.count);
  int room = options_.branches.value_or(kMostDraftTokens);
  for (const size_t index : verified.branches) {
    if (room-- == 0 || !branch_pages_.reserve(state, sequence.drafted.branches[index])) return;
    add_branch_work(state.length(), work);
  }
}

void Speculator::add_branches(const Scheduler::Step& step, Batch& batch) {
  int first_row = 0;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    for (Branch& branch : sequence.drafted.branches) {
      if (branch.pages.empty()) continue;
      branch.row = batch.rows();
      branch.output = batch.output_rows();
      batch.add_branch(branch.token, first_row + branch.depth, branch.pages);
      sequence.state.images.place_rows(batch, sequence.state.length() + branch.depth, 1);
      if (sequence.adapter) batch.adapt(sequence.adapter->table());
    }
    first_row += slice.tokens + sequence.drafted.checked;
  }
}

// It assumes that the draft model has its say on `hoped_for` more places, at its usual rates.
Offer Speculator::offer_of(const Stream& stream, int hoped_for) const {
  const DraftTokens& drafted = stream.sequence->drafted;
  Offer offer{{}, stream.row_seconds, {}, stream.branch_seconds};
  for (const int kind : drafted.kinds) offer.chances.push_back(acceptance_.chance(kind));
  const int end = stream.drafted ? std::min(stream.most, drafted.modelled + hoped_for) : 0;
  for (int position = drafted.modelled; position < end; ++position) {
    const double usual = drafter_rates_[position].value();
    if (position == std::ssize(offer.chances)) offer.chances.push_back(0);
    // It also mends some of the text's wrong suggestions, and the chain goes on after right ones.
    double& chance = offer.chances[position];
    chance = std::max(usual, std::lerp(chance, 1.0, kMendedShare * usual));
  }
  if (options_.branches == 0) return offer;
  for (const Branch& branch : drafted.branches)
    offer.branches.push_back({branch.depth, acceptance_.chance(branch.kind)});
  return offer;
}

std::vector<Verified> Speculator::choose(std::span<const Stream> streams, Yield& yield,
                                         int hoped_for) const {
  std::vector<Offer> offers;
  for (const Stream& stream : streams) offers.push_back(offer_of(stream, hoped_for));
  // A fixed length verifies every token: in an infinitely long step, each is worth its row.
  if (options_.length) yield.seconds = std::numeric_limits<double>::infinity();
  return choose_draft_tokens(offers, kDraftRows, yield, surcharge_);
}

bool Speculator::pass_pays(std::span<const Stream> streams, const Yield& plain) const {
  const Drafter::Traits& traits = drafter_->traits();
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
  const Drafter::Traits& traits = drafter_->traits();
  int rows = 0;
  for (Stream& stream : streams) {
    if (!drafter_->can_draft(stream.sequence->state, stream.sequence->drafted)) continue;
    rows += traits.block_rows;
    stream.drafted = rows <= kStepRows;
  }

  for (bool trial = ++steps_without_drafter_ > kStepsBetweenTrials;; trial = false) {
    if (!options_.length && !trial && !pass_pays(streams, plain)) return;
    std::vector<Stream*> active;
    std::vector<Drafter::SequenceRows> sequences;
    for (Stream& stream : streams) {
      Sequence& sequence = *stream.sequence;
      const int count = sequence.drafted.modelled;
      stream.drafted = stream.drafted && count < stream.most &&
                       sequence.state.reserve(std::max(count + 1, traits.block_rows));
      if (!stream.drafted) continue;
      active.push_back(&stream);
      sequences.push_back(
          {&sequence.state, &sequence.drafted, std::span(sequence.drafted.rows).first(count + 1)});
    }
    if (active.empty()) return;

    const auto start = Sequence::Clock::now();
    const Rows logits = drafter_->extend(sequences, batch_);
    threads_->for_each(std::ssize(active), [&](int64_t index, int /*thread*/) {
      const int each = traits.tokens_per_pass;
      take_draft_tokens(*active[index], logits.slice(static_cast<int>(index) * each, each));
    });
    const double took = std::chrono::duration<double>(Sequence::Clock::now() - start).count();
    pass_seconds_ = std::lerp(pass_seconds_, std::min(took, kLongestPass * plain.seconds), 0.1);
    plain.seconds += pass_seconds_;
    drafting_seconds_ += took;
    steps_without_drafter_ = 0;
    if (traits.block_rows > 0) return;
  }
}

void Speculator::take_draft_tokens(Stream& stream, const Rows& logits) const {
  Sequence& sequence = *stream.sequence;
  const DraftReading reading{drafter_->traits().vocabulary, vocab_size_, options_.branches != 0};
  try {
    for (int row = 0; row < logits.count && sequence.drafted.modelled < stream.most; ++row) {
      weigh_in_draft_model(sequence, logits[row], reading, acceptance_);
    }
  } catch (const Error&) {
    stream.drafted = false;  // The draft's logits are not finite. That must not fail the request.
  }
}

void Speculator::follow(const Scheduler::Step& step, std::span<const Rows> taps) {
  if (drafter_ == nullptr) return;
  std::vector<Drafter::SequenceRows> sequences;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    DraftTokens& drafted = sequence.drafted;
    if (drafted.first_own < 0 || drafted.taps_position != sequence.state.computed() - 1) {
      drafted.first_own = sequence.state.computed();
      drafted.served = {};
      if (options_.learner) drafted.served.most_tokens = options_.learner->most_tokens();
    }
    sequences.push_back({&sequence.state, &drafted, sequence.step_tokens(slice)});
  }
  if (drafter_runs_) drafter_->follow(sequences, taps.first(drafter_->traits().taps), batch_);
}

void Speculator::learn(const DraftTokens& drafted, std::span<const TokenId> drawn,
                       DraftStats& stats) {
  // The last sampled token also judges the first unverified draft token, at no cost.
  const auto count_judged = [&](std::span<const TokenId> tokens) {
    const auto right = std::ranges::mismatch(tokens, drawn).in1 - tokens.begin();
    return static_cast<int>(std::min(right + 1, std::ssize(drawn)));
  };
  const int judged_text =
      std::min<int>(count_judged(drafted.text_tokens), std::ssize(drafted.text_tokens));
  for (int depth = 0; depth < judged_text; ++depth)
    acceptance_.learn(drafted.text_kinds[depth], drafted.text_tokens[depth] == drawn[depth]);

  const int judged = count_judged(drafted.tokens());
  for (int depth = 0; depth < std::min(judged, drafted.count()); ++depth) {
    const bool right = drafted.tokens()[depth] == drawn[depth];
    if (right && depth < drafted.checked) ++stats.accepted[depth];
    if (depth >= drafted.modelled) continue;
    if (Acceptance::source_of(drafted.kinds[depth]) != DraftSource::forced)
      acceptance_.learn(drafted.kinds[depth], right);
    drafter_rates_[depth].learn(right);
  }
  for (int depth = 0; depth < drafted.checked; ++depth) ++stats.checked[depth];

  bool has_verified = drafted.checked > 0;
  for (const Branch& branch : drafted.branches) {
    if (branch.depth < judged) acceptance_.learn(branch.kind, branch.token == drawn[branch.depth]);
    if (branch.row < 0) continue;
    has_verified = true;
    ++stats.checked[branch.depth];
    stats.accepted[branch.depth] += &branch == drafted.accepted_branch ? 1 : 0;
  }
  stats.accepted_branches += drafted.accepted_branch != nullptr ? 1 : 0;
  stats.steps += has_verified ? 1 : 0;
}

// The `count` rows from `row` on are the sequence's last computed ones. `output` is the first one's
// number among the output rows, and is negative if they are not all among them.
void Speculator::note_rows(Sequence& sequence, std::span<const Rows> taps, int row, int count,
                           int output) const {
  if (drafter_ == nullptr) return;
  const SequenceState& state = sequence.state;
  sequence.drafted.keep_taps(taps.first(drafter_->traits().taps), row + count - 1,
                             state.computed() - 1);
  for (int index = 0; options_.learner && index < count; ++index) {
    const int position = state.computed() - count + index;
    sequence.drafted.served.add(state.tokens()[position], position,
                                sequence.summary().prompt_tokens, taps, row + index,
                                output < 0 ? -1 : output + index);
  }
}

// The draft has followed the chain, and now follows the branch in its place.
void Speculator::follow_branch(Sequence& sequence, std::span<const Rows> taps) {
  const Branch& branch = *sequence.drafted.accepted_branch;
  branch_pages_.adopt(sequence.state, branch);
  std::vector<Rows> own_taps;
  for (const Rows& tap : taps.first(drafter_->traits().taps))
    own_taps.push_back(tap.slice(branch.row, 1));
  const Drafter::SequenceRows rows{&sequence.state, &sequence.drafted, {&branch.token, 1}};
  drafter_->follow({&rows, 1}, own_taps, batch_);
}

void Speculator::settle(const Scheduler::Step& step, std::span<const Rows> taps,
                        Scheduler& scheduler, DraftStats& stats) {
  int first_row = 0;
  int first_output = 0;
  size_t served_bytes = 0;
  for (const Scheduler::Slice& slice : step.slices) {
    Sequence& sequence = sequence_of(slice);
    SequenceState& state = sequence.state;
    DraftTokens& drafted = sequence.drafted;
    const Branch* branch = drafted.accepted_branch;
    int accepted = 0;
    if (drafted.count() > 0 || !drafted.branches.empty()) {
      learn(drafted, state.tokens().last(state.pending()), stats);
      accepted = branch != nullptr ? branch->depth : std::max(0, state.pending() - 1);
      scheduler.commit(sequence, accepted);
    }
    note_rows(sequence, taps, first_row, slice.tokens + accepted,
              slice.outputs == slice.tokens ? first_output : -1);
    first_row += slice.tokens + drafted.checked;
    first_output += slice.outputs + drafted.checked;
    if (branch != nullptr) {
      drafted.checked = 0;
      follow_branch(sequence, taps);
      scheduler.commit(sequence, 1);
      note_rows(sequence, taps, branch->row, 1, branch->output);
    }
    served_bytes += std::span(drafted.served.states).size_bytes();
    if (served_bytes > kMostServedBytes) drafted.served.close();
    state.release_unused();
    drafted.end_step();
  }
}

void Speculator::remember(Sequence& ended) {
  if (ngram_drafter_) ngram_drafter_->remember(ended.state, ended.summary().prompt_tokens);
  if (ended.drafted.served.is_worth_keeping())
    options_.learner->add(std::move(ended.drafted.served));
}

}  // namespace tandem
