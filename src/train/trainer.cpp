#include "train/trainer.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/hashing.h"
#include "base/log.h"

namespace tandem::train {
namespace {

constexpr int kUsualBatchRows = 2048;
constexpr int kUsualTttSteps = 3;
constexpr int kMostUsualHeldOut = 64;
constexpr int kSyntheticVocabulary = 32'000;

class Stopwatch {
 public:
  // Returns the milliseconds since the last call.
  double lap() {
    const Clock::time_point before = std::exchange(last_, Clock::now());
    return std::chrono::duration<double, std::milli>(last_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

}  // namespace

Trainer::Trainer(Recipe recipe, const Checkpoint& target, const Device& device, const Ranks& ranks)
    : recipe_(std::move(recipe)), ranks_(ranks), compute_(device) {
  check_trainable(target.description(), recipe_.model_name);
  keep_freed_memory();
  if (recipe_.fsdp_shard && ranks.size() == 1)
    log::warn("--fsdp-shard has only one rank to divide the state among. Start more with mpirun.");
  const bool is_eagle = recipe_.type == DraftType::eagle3;
  objective_ = {recipe_.loss.value_or(is_eagle ? Loss::kl_div : Loss::ce),
                recipe_.weighting.value_or(is_eagle ? Weighting::even : Weighting::dpace)};
  recipe_.batches_per_step = recipe_.batches_per_step.value_or(ranks.size());
  dataset_.info.taps = default_taps(target.info().layers);
  if (recipe_.data) dataset_ = Dataset::open(*recipe_.data, target);
  split_samples();
  make_draft(target, device);
  optimizer_ = std::make_unique<Optimizer>(*draft_, compute_, recipe_.optimizer);
  const int rows = recipe_.total_seq_len.value_or(0);
  source_ = recipe_.data
                ? pack_samples(dataset_.info, training_,
                               {recipe_.type, rows, recipe_.epochs, recipe_.noise, recipe_.seed})
                : repeat_synthetic(draft_->config(), rows, recipe_.seed);
}

// Moves the newest of the held-out samples to the end, and returns their count.
int Trainer::hold_out_served(const Recipe::Served& served) {
  std::vector<Sample>& all = dataset_.samples;
  const auto number = [](const Sample& one) {
    return static_cast<int64_t>(Sample::number_of(one.file));
  };
  std::erase_if(all, [&](const Sample& one) { return number(one) >= served.end; });
  const auto is_held = [&](const Sample& one) { return number(one) % served.held_out_period == 0; };
  std::vector<Sample> held;
  std::ranges::copy_if(all, std::back_inserter(held), is_held);
  std::erase_if(all, is_held);
  const int count = std::min(static_cast<int>(held.size()), kMostUsualHeldOut);
  all.insert(all.end(), held.end() - count, held.end());
  return count;
}

void Trainer::split_samples() {
  if (recipe_.served) recipe_.validation_samples = hold_out_served(*recipe_.served);
  const std::span<const Sample> all = dataset_.samples;
  const auto total = static_cast<int>(all.size());
  const int held = recipe_.validation_samples.value_or(std::min(total / 10, kMostUsualHeldOut));
  if (held > 0 && held >= total) {
    fail("--validation is {}, and the data has {} samples. Leave some to train on.", held, total);
  }
  training_ = all.first(total - held);
  held_out_ = all.last(held);
  const auto has_reply = [](const Sample& sample) {
    return std::ranges::count(sample.loss_mask, 1) > 1;
  };
  if (recipe_.data && std::ranges::none_of(training_, has_reply)) {
    fail("no reply in the data is longer than a token, so there is nothing to learn. Raise -n.");
  }

  int rows = recipe_.total_seq_len.value_or(kUsualBatchRows);
  for (const Sample& sample : all) {
    if (recipe_.total_seq_len && sample.length() > rows) {
      fail("{} has {} tokens, and --total-seq-len is {}. Raise it, or leave it out.",
           sample.file.string(), sample.length(), rows);
    }
    rows = std::max(rows, sample.length());
  }
  recipe_.total_seq_len = rows;
}

void Trainer::make_draft(const Checkpoint& target, const Device& device) {
  std::optional<DraftCheckpoint> start;
  DraftConfig config;
  std::vector<TokenId> vocabulary;
  if (recipe_.start) {
    config = start.emplace(*recipe_.start, target).config();
    vocabulary = start->vocabulary();
    const bool fits = config.type == recipe_.type && config.layers.mlp.activation == TANDEM_SILU &&
                      (!recipe_.data || config.taps == dataset_.info.taps);
    if (!fits || start->has_own_embedding() || start->has_own_head(target)) {
      fail(
          "{} cannot be trained further here. It must be of this --type, use SiLU, read the "
          "data's layers, and keep the model's embedding and head.",
          recipe_.start->string());
    }
    config.target_name = recipe_.model_name;
    if (recipe_.served && recipe_.served->chooses_vocabulary) {
      vocabulary = choose_vocabulary(training_, target.info().vocab_size, std::nullopt);
      config.draft_vocab_size = static_cast<int>(vocabulary.size());
    }
  } else {
    const int all = target.info().vocab_size;
    std::optional<int> size = recipe_.draft_vocab_size;
    if (size > all) fail("--draft-vocab-size is {}; the model has only {} tokens.", *size, all);
    if (!size && !recipe_.data) size = std::min(all, kSyntheticVocabulary);
    vocabulary = choose_vocabulary(training_, all, size);
    config = design_draft(recipe_, target, dataset_.info.taps);
    config.draft_vocab_size = static_cast<int>(vocabulary.size());
  }
  if (config.type == DraftType::eagle3) {
    config.speculative_tokens =
        recipe_.ttt_steps.value_or(start ? config.speculative_tokens : kUsualTttSteps);
  }
  draft_ = std::make_unique<TrainableDraft>(config, vocabulary, target, device, recipe_.seed,
                                            recipe_.fsdp_shard ? &ranks_ : nullptr);
  if (!start) return;
  draft_->load(*start);
  for (const Parameter& parameter : draft_->parameters()) {
    const Matrix whole = draft_->shards().gather(parameter.value);
    start_hash_ = checksum(bytes_of(whole.with_padding()), start_hash_);
  }
}

std::optional<int64_t> Trainer::total_steps() const {
  const std::optional<int64_t> batches = source_->size();
  if (!batches) return std::nullopt;
  const int each = recipe_.batches_per_step.value_or(1);
  return round_up(*batches, each) / each;
}

Trainer::Batches Trainer::read_own(BatchSource& source, int64_t first, int64_t end) const {
  Batches batches;
  end = std::min(end, source.size().value_or(end));
  for (int64_t number = first + ranks_.rank(); number < end; number += ranks_.size()) {
    batches.push_back({number, source.read(number)});
  }
  return batches;
}

void Trainer::prefetch(int64_t step) {
  const int each = recipe_.batches_per_step.value_or(1);
  next_ = std::async(std::launch::async,
                     [=, this] { return read_own(*source_, step * each, (step + 1) * each); });
}

std::vector<TrainingBatchPlan> Trainer::plan(const Batches& batches) const {
  std::vector<TrainingBatchPlan> plans;
  for (const auto& [number, batch] : batches) {
    const Random anchors(Purpose::anchors, {recipe_.seed, static_cast<uint64_t>(number)});
    plans.push_back(recipe_.type == DraftType::eagle3
                        ? plan_eagle3(*draft_, batch)
                        : plan_dflash(*draft_, batch, recipe_.max_anchors, anchors));
    plans.back().is_judged_by_text = recipe_.served.has_value();
  }
  return plans;
}

std::vector<double> Trainer::count_all(std::span<const TrainingBatchPlan> plans) const {
  std::vector<double> counts(draft_->config().speculative_tokens + 1);
  for (const TrainingBatchPlan& plan : plans) count_tokens(plan, counts);
  ranks_.sum(counts);
  return counts;
}

Record Trainer::summarize(Score score) const {
  std::array sums{score.loss, score.drafts, score.first_right, score.accepted};
  ranks_.sum(sums);
  score = {sums[0], sums[1], sums[2], sums[3]};
  return {steps_done_, score.loss, score.first_share(), score.acceptance_length(), 0, 0, {}};
}

std::optional<Record> Trainer::step(double rate) {
  if (steps_done_ >= total_steps().value_or(INT64_MAX)) return std::nullopt;
  Profile profile;
  Stopwatch watch;
  if (!next_.valid()) prefetch(steps_done_);
  const Batches batches = next_.get();
  prefetch(steps_done_ + 1);
  const std::vector<TrainingBatchPlan> plans = plan(batches);
  const std::vector<double> counts = count_all(plans);
  profile.fetch_ms = watch.lap();

  Score score;
  for (const TrainingBatchPlan& plan : plans) {
    Tape tape(*draft_, compute_, /*learns=*/true);
    run_batch_plan(plan, *draft_, compute_, objective_, counts, tape, score);
    profile.fwd_ms += watch.lap();
    tape.backward();
    profile.bwd_ms += watch.lap();
    profile.tokens += plan.batch->rows();
  }
  draft_->shards().serve();
  for (const Parameter& parameter : draft_->parameters()) {
    if (!draft_->shards().is_shard(parameter.gradient))
      ranks_.sum(parameter.gradient.with_padding());
  }
  Record record = summarize(score);
  record.gradient_norm = optimizer_->clip();
  if (!std::isfinite(record.loss + record.gradient_norm)) {
    fail("the loss is not finite at step {}. Lower --lr, or collect the data again.",
         steps_done_ + 1);
  }
  profile.bwd_ms += watch.lap();

  optimizer_->update(steps_done_, rate);
  profile.opt_ms = watch.lap();
  record.step = ++steps_done_;
  record.learning_rate = rate * recipe_.optimizer.learning_rate;
  record.profile = profile;
  return record;
}

std::optional<Record> Trainer::validate() const {
  if (held_out_.empty()) return std::nullopt;
  // Batches are planned one at a time, to bound the memory.
  const auto for_each_plan = [&](const std::function<void(const TrainingBatchPlan&)>& visit) {
    const auto source = pack_samples(dataset_.info, held_out_,
                                     {recipe_.type, recipe_.total_seq_len.value_or(0), 1, 0, {}});
    for (int64_t first = 0; first < source->size(); first += ranks_.size()) {
      const Batches batches = read_own(*source, first, first + ranks_.size());
      for (const TrainingBatchPlan& plan : plan(batches)) visit(plan);
    }
  };
  std::vector<double> counts(draft_->config().speculative_tokens + 1);
  for_each_plan([&](const TrainingBatchPlan& plan) { count_tokens(plan, counts); });
  ranks_.sum(counts);
  Score score;
  for_each_plan([&](const TrainingBatchPlan& plan) {
    Tape tape(*draft_, compute_, /*learns=*/false);
    run_batch_plan(plan, *draft_, compute_, objective_, counts, tape, score);
  });
  draft_->shards().serve();
  const Record record = summarize(score);
  if (std::isfinite(record.loss)) return record;
  fail("the loss on the last {} samples, which are held out, is not finite. Collect them again.",
       held_out_.size());
}

std::map<std::string, std::string> Trainer::settings() const {
  uint64_t data = 0;
  for (const Sample& sample : training_) data = checksum(bytes_of(sample.tokens), data);
  DraftConfig shape = draft_->config();
  shape.target_name.clear();  // The same model can have many names.
  const OptimizerOptions& optimizer = recipe_.optimizer;
  const auto text = [](auto value) { return fmt::format("{}", value); };
  return {{"--data or --validation", text(data)},
          {"--type or shape", text(checksum(bytes_of(shape.to_json())))},
          {"--from", text(start_hash_)},
          {"--total-seq-len", text(recipe_.total_seq_len.value_or(0))},
          {"--batches-per-step", text(recipe_.batches_per_step.value_or(0))},
          {"--max-anchors", text(recipe_.max_anchors)},
          {"--noise", text(recipe_.noise)},
          {"--loss", text(static_cast<int>(objective_.loss))},
          {"--weighting", text(static_cast<int>(objective_.weighting))},
          {"--optimizer", optimizer.muon ? "muon" : "adamw"},
          {"--lr", text(optimizer.learning_rate)},
          {"--clip", text(optimizer.clip)},
          {"--seed", text(recipe_.seed)}};
}

int64_t Trainer::tokens() const {
  int64_t count = 0;
  for (const Sample& sample : training_) count += sample.length();
  return count;
}

std::string Trainer::describe() const {
  int64_t parameters = 0;
  for (const Parameter& one : draft_->parameters()) {
    parameters += draft_->shards().whole_rows(one.value) * one.value.width();
  }
  return fmt::format(
      "{} with {:.1f}M parameters and a vocabulary of {}, on {} samples of {} tokens in all, with "
      "{} held out; {} rank{}, with {} of training state here",
      draft_type_name(recipe_.type), static_cast<double>(parameters) / 1e6,
      draft_->config().draft_vocab_size, training_.size(), tokens(), held_out_.size(),
      ranks_.size(), ranks_.size() == 1 ? "" : "s", format_bytes(state_bytes()));
}

}  // namespace tandem::train
