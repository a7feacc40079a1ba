#include "engine/engine_loop.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.h"
#include "engine/images/image_feed.h"
#include "engine/ranks/leader.h"

namespace tandem {
namespace {

constexpr double kStuckSeconds = 60;
constexpr double kStuckFactor = 20;
constexpr double kLongestRetrySeconds = 60;

// Returns the most pages that cache groups hand to the disk at once: a request's snapshots, and a
// step's sliding windows.
int64_t pages_per_request(std::span<const CacheGroup> groups) {
  return pages_for_snapshots(groups) +
         std::ranges::count(groups, CacheGroup::Kind::window, &CacheGroup::kind) *
             pages_for(kStepRows);
}

std::unique_ptr<DiskCache> open_disk(const EngineLoop::Setup& setup, const EngineOptions& options,
                                     uint64_t page_bytes, const std::shared_ptr<Wakeup>& bell) {
  if (!options.cache_dir) return nullptr;
  const uint64_t backlog =
      std::clamp(page_bytes * setup.pages / 8, uint64_t{16} << 20, uint64_t{256} << 20) +
      pages_per_request(setup.state->groups()) * page_bytes;
  return std::make_unique<DiskCache>(
      DiskCache::Options{*options.cache_dir, setup.device.packs.front()->api().numerics,
                         options.cache_dir_bytes, page_bytes, backlog},
      [bell] { bell->ring(); });
}

// Names a step as vLLM does, by the requests (and tokens) that prefill and those that decode.
std::string label_of(const Scheduler::Step& step) {
  const auto streams = std::ranges::count(step.slices, 1, &Scheduler::Slice::tokens);
  return fmt::format("execute_context_{}({})_generation_{}({})", std::ssize(step.slices) - streams,
                     step.work.rows - streams, streams, streams);
}

}  // namespace

EngineLoop::EngineLoop(const Setup& setup, const EngineOptions& options)
    : setup_(setup),
      max_running_(options.max_sequences),
      max_in_flight_(options.max_sequences + options.max_queue),
      observer_(options.observer),
      learner_(options.draft.learner),
      pool_(setup.device.packs.front(), setup.state->page_bytes(), setup.state->groups(),
            setup.pages, setup.leader),
      disk_(open_disk(setup, options, pool_.stored_bytes(), bell_)),
      scheduler_(pool_, disk_.get(), max_running_),
      cost_(ModelCost::of(setup.model->graph()), pool_.page_bytes(), setup.device.pool->size()),
      speculator_(options.draft, setup.drafter, *setup.model, setup.device, pool_),
      batch_(pool_.new_batch()) {
  if (setup.tower) {
    image_encoder_.emplace(setup.tower, options.model, setup.device, options.eager,
                           [bell = bell_] { bell->ring(); });
  }
  publish({});
  thread_ = std::thread([this] { run(); });
}

EngineLoop::~EngineLoop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  bell_->ring();
  thread_.join();
}

void EngineLoop::claim_places(uint64_t key, int count) {
  if (count > max_in_flight_) {
    fail<RequestError>(
        "the request asks for {} answers, and the server has places for {}. Split it, or raise "
        "--max-queued-requests.",
        count, max_in_flight_);
  }
  const std::lock_guard lock(mutex_);
  if (!in_flight_.fits(key, count, max_in_flight_)) {
    const auto excess = static_cast<double>(in_flight_.total() + count - max_in_flight_);
    const double wait = usual_service_seconds_ * excess / std::max(1, published_.scheduler.running);
    throw BusyError(
        fmt::format("the server is busy: {} of its {} places are taken. Try again later, or raise "
                    "--max-queued-requests.",
                    in_flight_.total(), max_in_flight_),
        static_cast<int>(std::clamp(std::ceil(wait), 1.0, kLongestRetrySeconds)));
  }
  count_in_flight(key, count);
}

// The caller holds the mutex.
void EngineLoop::count_in_flight(uint64_t key, int change) {
  const bool was_busy = in_flight_.total() > 0;
  in_flight_.take(key, change);
  if (learner_ && was_busy != (in_flight_.total() > 0)) learner_->set_busy(!was_busy);
}

void EngineLoop::replace_drafter(Drafter& drafter) {
  speculator_.replace_drafter(drafter);
  for (const auto& sequence : sequences_) sequence->drafted.taps_position = -1;
}

std::unique_ptr<Generation> EngineLoop::start(std::vector<GenerationRequest> requests,
                                              std::function<void()> wake, const Prepare& prepare) {
  const auto channel = std::make_shared<Channel>(requests.size(), std::move(wake), bell_);
  std::unique_ptr<Generation> generation = Channel::reader(channel);
  if (prepare) prepare(channel);
  const auto count = static_cast<int>(requests.size());
  const uint64_t key = requests.empty() ? 0 : requests.front().share.key;
  // Claim first, so that a refusal does not wait for the prompts to be hashed.
  claim_places(key, count);
  try {
    Sequences sequences;
    for (int index = 0; index < count; ++index) {
      GenerationRequest& request = requests[index];
      const Digest first_key = root(request.cache_salt, request.adapter.get());
      PlacedImages images = place(std::move(request.images), request.prompt.size());
      sequences.push_back(std::make_unique<Sequence>(pool_, first_key, std::move(request),
                                                     std::move(images), setup_.context_length,
                                                     channel, index));
    }
    const std::lock_guard lock(mutex_);
    arrivals_.insert(arrivals_.end(), std::make_move_iterator(sequences.begin()),
                     std::make_move_iterator(sequences.end()));
  } catch (...) {
    const std::lock_guard lock(mutex_);
    count_in_flight(key, -count);
    throw;
  }
  bell_->ring();
  return generation;
}

Digest EngineLoop::root(std::string_view cache_salt, const Adapter* adapter) const {
  // Hashing the salt keeps it from imitating a page's tokens, and so from forging another tenant's
  // key.
  const Digest salt = sha256({bytes_of(cache_salt)});
  const Digest model =
      adapter != nullptr ? adapter->applied_to(setup_.fingerprint) : setup_.fingerprint;
  return sha256({bytes_of(model), bytes_of(salt)});
}

PlacedImages EngineLoop::place(std::vector<vision::PromptImage> images, size_t length) const {
  if (images.empty()) return {};
  if (!setup_.tower) fail<RequestError>("This model reads only text. Take the images out.");
  return {std::move(images), static_cast<int>(length), *setup_.tower, setup_.tower_fingerprint};
}

std::future<void> EngineLoop::post(std::function<void()> task) {
  std::future<void> done;
  {
    const std::lock_guard lock(mutex_);
    done = tasks_.emplace_back(std::move(task)).get_future();
  }
  bell_->ring();
  return done;
}

Rows EngineLoop::forward(const Batch& batch, Capability output) const {
  if (setup_.leader != nullptr) return setup_.leader->forward(*setup_.model, batch, output);
  return setup_.model->forward(batch, output);
}

EngineStats EngineLoop::stats() const {
  std::unique_lock lock(mutex_);
  EngineStats stats = published_;
  stats.scheduler.waiting = static_cast<int>(in_flight_.total()) - stats.scheduler.running;
  lock.unlock();
  if (disk_) stats.disk = disk_->stats();
  if (image_encoder_) {
    const auto [images, tiles, tower_bytes] = image_encoder_->stats();
    stats.encoded_images = images;
    stats.encoded_tiles = tiles;
    stats.tower_bytes = tower_bytes;
  }
  return stats;
}

void EngineLoop::run() {
  for (bool stopping = false; !stopping;) {
    stopping = !take_arrivals();
    for (const auto& sequence : sequences_) {
      sequence->heed_reader();
      if (stopping) sequence->end(FinishReason::error, "the server is shutting down. Try again.");
    }
    publish(retire());
    bool idle = false;
    try {
      Scheduler::Step step = scheduler_.schedule(cost_);
      publish({});  // Shows the running and waiting counts during this step.
      idle = step.slices.empty();
      if (!idle) compute(step);
      if (image_encoder_) feed_images(sequences_, *image_encoder_);
    } catch (const std::exception& error) {
      log::warn("a step failed, and with it every request under way: {}", error.what());
      for (const auto& sequence : sequences_) sequence->end(FinishReason::error, error.what());
    }
    speculator_.end_step();
    step_deadline_ = Clock::time_point::max();
    const Sequences retired = retire();
    publish(retired);
    // An image that failed has freed a place for a sequence that waits.
    if (idle && retired.empty() && !stopping) bell_->wait();
  }
  scheduler_.settle_disk();
}

// Returns false once the engine must stop.
bool EngineLoop::take_arrivals() {
  std::unique_lock lock(mutex_);
  Sequences arrivals = std::exchange(arrivals_, {});
  auto tasks = std::exchange(tasks_, {});
  const bool stopping = stopping_;
  lock.unlock();
  for (auto& task : tasks) task();
  for (auto& sequence : arrivals) scheduler_.add(*sequences_.emplace_back(std::move(sequence)));
  return !stopping;
}

// A step that waits for experts may take many minutes, and is healthy while they keep coming.
bool EngineLoop::stuck() const {
  const Clock::time_point now = Clock::now();
  const std::chrono::duration<double> since_read = now - setup_.model->last_read();
  return (now > step_deadline_.load() && since_read.count() > kStuckSeconds) ||
         setup_.device.packs.front()->is_lost() || setup_.model->has_lost_files();
}

void EngineLoop::compute(Scheduler::Step& step) {
  const std::chrono::duration<double> patience(
      std::max(kStuckSeconds, kStuckFactor * cost_.seconds(step.work)));
  step_deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(patience);

  Profiler* const profiler = setup_.device.profiler;
  const Profiler::Step profiled(profiler, [&] { return label_of(step); });
  // Neighbouring rows with one adapter share the work of reading it.
  const auto adapter_of = [](const auto& slice) { return sequence_of(slice).adapter.get(); };
  if (!std::ranges::is_sorted(step.slices, {}, adapter_of))
    std::ranges::sort(step.slices, {}, adapter_of);
  const auto planning_start = Clock::now();
  speculator_.propose(step, cost_);

  const auto start = Clock::now();
  batch_.clear();
  std::vector<int> first_outputs;
  for (const Scheduler::Slice& slice : step.slices) {
    first_outputs.push_back(batch_.output_rows());
    Sequence& sequence = sequence_of(slice);
    sequence.state.reserve_snapshots(slice.tokens + sequence.drafted.checked);
    batch_.add(sequence.step_tokens(slice), sequence.state.computed(), sequence.state.pages(),
               slice.outputs + sequence.drafted.checked, sequence.state.group_pages(slice.tokens));
    sequence.state.images.place_rows(batch_, sequence.state.computed(),
                                     slice.tokens + sequence.drafted.checked);
    if (!sequence.adapter) continue;
    batch_.adapt(sequence.adapter->table());
    counts_.adapted_tokens += slice.tokens;
  }
  first_outputs.push_back(batch_.output_rows());
  Speculator::add_branches(step, batch_);
  const Rows logits = forward(batch_, Capability::logits);
  speculator_.follow(step, setup_.model->taps());
  scheduler_.commit(step);

  const auto sampling_start = Clock::now();
  setup_.device.pool->for_each(std::ssize(step.slices), [&](int64_t index, int /*thread*/) {
    const int first = first_outputs[index];
    sequence_of(step.slices[index]).advance(logits, first, first_outputs[index + 1] - first, start);
  });
  const auto end = Clock::now();
  if (profiler != nullptr && profiler->times_ops() && logits.count > 0) {
    const OpRun::Interval sampling{sampling_start, end};
    profiler->add_op({.name = "sample",
                      .rows = logits.count,
                      .bytes = static_cast<double>(logits.count * logits.width * sizeof(float)),
                      .threads = {&sampling, 1}});
  }
  speculator_.settle(step, setup_.model->taps(), scheduler_, counts_.draft);
  for (const auto& slice : step.slices) sequence_of(slice).report(end, counts_, observer_);
  // Copying a branch's page and settling are part of what a draft token costs.
  const std::chrono::duration<double> whole = Clock::now() - planning_start;
  cost_.learn(step.work, whole.count() - speculator_.drafting_seconds());
}

// Takes the sequences that have ended out of the scheduler.
EngineLoop::Sequences EngineLoop::retire() {
  Sequences retired;
  for (auto& sequence : sequences_) {
    if (!sequence->ended()) continue;
    sequence->tag_prompt();
    speculator_.remember(*sequence);
    scheduler_.remove(*sequence);
    if (observer_ != nullptr) observer_->finished(sequence->summary());
    retired.push_back(std::move(sequence));
  }
  std::erase(sequences_, nullptr);
  return retired;
}

// Publishes the counts before the events, so that a reader finds each event already counted, and a
// finished request's slot free.
void EngineLoop::publish(const Sequences& retired) {
  counts_.scheduler = scheduler_.stats();
  const StepCounts steps = setup_.model->steps();
  counts_.replayed_steps = steps.replayed;
  counts_.eager_steps = steps.eager;
  counts_.skipped_keys = batch_.skipped_keys();
  const ExpertReads experts = setup_.model->expert_reads();
  counts_.expert_hits = experts.hits;
  counts_.expert_misses = experts.misses;
  {
    const std::lock_guard lock(mutex_);
    published_ = counts_;
    for (const auto& sequence : retired) {
      count_in_flight(sequence->share.key, -1);
      const GenerationSummary& summary = sequence->summary();
      usual_service_seconds_ =
          std::lerp(usual_service_seconds_, summary.prefill_seconds + summary.decode_seconds, 0.2);
    }
  }
  for (const auto& sequence : retired) sequence->deliver();
  for (const auto& sequence : sequences_) sequence->deliver();
}

}  // namespace tandem
