#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_set>

namespace tandem {
namespace {

// Computing fewer tokens twice costs less than waiting a step for them.
constexpr int kWorthWaitingFor = 8;
// A key's use of the engine counts half as much after this many seconds of steps.
constexpr double kHalfLifeSeconds = 2;

// Returns true if `leader` has yet to compute the next `count` tokens that `job` could reuse.
bool leads(const SequenceState& leader, const SequenceState& job, int count, int limit) {
  const int end = std::max(leader.computed(), job.computed()) + count;
  if (end > std::min(limit, leader.length())) return false;
  const int page = (end - 1) / kPagePositions;
  const int within = end - page * kPagePositions;
  return leader.before(page) == job.before(page) &&
         std::ranges::equal(leader.page_tokens(page).first(within),
                            job.page_tokens(page).first(within));
}

// Returns the length in full pages of the prefix that `job` could reuse once `leader` has computed
// it, or 0 if waiting gains nothing. Only models with cache groups use it.
int pages_to_await(const SequenceState& leader, const SequenceState& job, int limit) {
  const int passed = std::max(leader.full_pages(), job.full_pages());
  int pages = passed;
  while (pages < std::min(limit, leader.length()) / kPagePositions &&
         leader.key(pages + 1) == job.key(pages + 1)) {
    ++pages;
  }
  return pages > passed ? pages : 0;
}

// Counts the pages that running jobs will hold once all their tokens are computed. A shared page
// counts once.
class Commitments {
 public:
  // Adds the job if, with `spare` pages more, it fits in `capacity`.
  bool admit(const SequenceState& state, int shareable_pages, int spare, int capacity) {
    // Keys are chained, so the known ones form a prefix that bisection finds.
    int shared = 0;
    for (int unknown = shareable_pages + 1; unknown - shared > 1;) {
      const int middle = (shared + unknown) / 2;
      (keys_.contains(short_key(state.key(middle))) ? shared : unknown) = middle;
    }
    const int64_t own = state.pages_wanted() - shared;
    if (pages_ + own + spare > capacity) return false;
    pages_ += own;
    for (int page = shared + 1; page <= shareable_pages; ++page) {
      keys_.insert(short_key(state.key(page)));
    }
    return true;
  }

 private:
  // A collision only miscounts the pages, and Scheduler::reserve recovers from that.
  static uint64_t short_key(const Digest& key) {
    uint64_t start = 0;
    std::memcpy(&start, key.data(), sizeof start);
    return start;
  }

  int64_t pages_ = 0;
  std::unordered_set<uint64_t> keys_;
};

// No step may end inside an image whose tokens see ahead. The oldest job that is at such an image
// takes all of it, and the others make room: prompts first, and then the youngest streams.
void keep_images_whole(std::span<Job* const> jobs, std::vector<int>& shares) {
  const auto image_at_end = [&](size_t index) {
    const SequenceState& state = jobs[index]->state;
    return state.images.whole_around(state.computed() + shares[index]);
  };
  std::optional<size_t> taker;
  for (size_t index = 0; index < jobs.size() && !taker; ++index) {
    const IndexRange image = image_at_end(index);
    const int position = jobs[index]->state.computed();
    if (shares[index] == 0 || image.empty() || image.begin > position) continue;
    taker = index;
    shares[index] = static_cast<int>(image.end) - position;
  }
  int rows = kStepRows - (taker ? shares[*taker] : 0);
  for (const bool streams : {true, false}) {
    for (size_t index = 0; index < jobs.size(); ++index) {
      const SequenceState& state = jobs[index]->state;
      if (index == taker || (state.pending() == 1) != streams) continue;
      shares[index] = std::min(shares[index], rows);
      if (const IndexRange image = image_at_end(index); !image.empty())
        shares[index] = std::max(static_cast<int>(image.begin) - state.computed(), 0);
      rows -= shares[index];
    }
  }
}

}  // namespace

void Job::count_reused() {
  reused_tokens_ += std::max(0, state.computed() - furthest_);
  furthest_ = std::max(furthest_, state.computed());
}

Scheduler::Scheduler(PagePool& pool, DiskCache* disk, int max_running)
    : pool_(&pool), max_running_(max_running) {
  if (disk != nullptr) disk_.emplace(pool, *disk);
}

void Scheduler::remove(Job& job) {
  if (disk_) disk_->leave(job.state, job.disk_);
  job.state.release();
  std::erase(jobs_, &job);
}

void Scheduler::preempt(Job& job) {
  if (!job.running_) return;
  job.running_ = false;
  preemptions_ += job.state.pages().empty() ? 0 : 1;
  job.state.release();
  job.disk_.searched = false;
}

void Scheduler::choose_running(std::span<Job* const> jobs) {
  int64_t unshared = 0;
  for (const Job* job : jobs.first(std::min<size_t>(jobs.size(), max_running_))) {
    unshared += job->state.pages_wanted() + 1;
  }
  const bool room_for_all = unshared <= pool_->capacity();
  Commitments commitments;
  int running = 0;
  for (Job* job : jobs) {
    // A new job leaves each running one a page to grow by, or it would be preempted at once.
    const int spare = job->running_ ? 0 : running;
    if (running < max_running_ &&
        (room_for_all || commitments.admit(job->state, job->first_output() / kPagePositions, spare,
                                           pool_->capacity()))) {
      job->running_ = true;
      ++running;
    } else {
      preempt(*job);
    }
  }
}

// Skips the tokens that other jobs have computed. Returns false if the job should wait for more,
// from an older job or from the disk.
bool Scheduler::catch_up(Job& job, std::span<Job* const> older_prompts) {
  SequenceState& state = job.state;
  const int limit = job.first_output();
  const bool has_groups = !state.groups().empty();
  if (!has_groups) state.share_pages(limit);
  const int worth = job.following_ ? 1 : kWorthWaitingFor;
  const auto leader = std::ranges::find_if(older_prompts, [&](const Job* older) {
    return has_groups ? pages_to_await(older->state, state, limit) > 0
                      : leads(older->state, state, worth, limit);
  });
  job.following_ = leader != older_prompts.end();
  if (job.following_) (*leader)->awaited_end_ = std::min((*leader)->awaited_end_, state.length());
  // Resuming a recurrent state copies it, so a follower waits and copies only the last one.
  if (has_groups && job.following_) {
    (*leader)->state.want_snapshot(pages_to_await((*leader)->state, state, limit));
  } else if (has_groups) {
    state.share_pages(limit);
  }
  if (disk_ && !job.following_) disk_->restore(state, limit, job.disk_);
  const bool ready = !job.following_ && !job.disk_.restoring;
  if (ready) state.copy_partial_page(limit);
  job.count_reused();
  return ready;
}

// Pages that are being read from disk, or computed twice, can use up those that a job was promised.
// The youngest jobs are then preempted.
bool Scheduler::reserve(Job& job, int tokens, std::span<Job* const> jobs) {
  for (size_t youngest = jobs.size() - 1; !job.state.reserve(tokens); --youngest) {
    if (jobs[youngest] == &job) return false;
    preempt(*jobs[youngest]);
  }
  return true;
}

double Scheduler::recent_use(const Job& job) const {
  const auto found = recent_seconds_.find(job.share.key);
  return found == recent_seconds_.end() ? 0 : found->second / job.share.priority;
}

void Scheduler::charge(const Step& step, double seconds) {
  constexpr double kForgottenSeconds = 1e-9;
  const double kept = std::exp2(-seconds / kHalfLifeSeconds);
  for (auto& [key, used] : recent_seconds_) used *= kept;
  std::erase_if(recent_seconds_, [&](const auto& use) { return use.second < kForgottenSeconds; });
  for (const Slice& slice : step.slices) {
    recent_seconds_[slice.job->share.key] +=
        seconds * slice.tokens / static_cast<double>(step.work.rows);
  }
}

// Returns how many tokens of each job the step computes. The time for prompts belongs to the key
// that has lately used least.
std::vector<int> Scheduler::divide_rows(std::span<Job* const> ready, const StepCost& cost) {
  constexpr int kMostMixedSteps = 15;
  const auto end_of = [](const Job& job) {
    return std::min(job.state.length(), job.state.images.ready_until(job.state.computed()));
  };
  std::vector<int> shares(ready.size());
  std::vector<size_t> prefilling;
  StepWork streams;
  for (size_t index = 0; index < ready.size(); ++index) {
    const Job& job = *ready[index];
    if (job.decodes()) {
      streams.add_decode(job.state.computed());
      shares[index] = 1;
    } else if (end_of(job) > job.state.computed()) {
      prefilling.push_back(index);
    }
  }
  // Steps that fill their budget all give decoding the same share, and so cannot show that its
  // estimate is too low. That would keep the budget small for good.
  const bool is_mixed = streams.rows > 0 && !prefilling.empty() && mixed_steps_ < kMostMixedSteps;
  mixed_steps_ = is_mixed ? mixed_steps_ + 1 : 0;
  if (streams.rows > 0 && !is_mixed) return shares;
  std::ranges::sort(prefilling, {},
                    [&](size_t index) { return std::pair(recent_use(*ready[index]), index); });
  std::vector<PendingPrompt> prompts;
  for (const size_t index : prefilling) {
    const Job& job = *ready[index];
    const int position = job.state.computed();
    prompts.push_back({position, end_of(job) - position, job.score_from.has_value(),
                       job.awaited_end_ - position,
                       job.share.key != ready[prefilling.front()]->share.key});
  }
  const std::vector<int> given = share_step(streams, prompts, cost);
  for (size_t index = 0; index < given.size(); ++index) shares[prefilling[index]] = given[index];
  keep_images_whole(ready, shares);
  return shares;
}

Scheduler::Step Scheduler::schedule(const StepCost& cost) {
  if (disk_) disk_->collect();
  sort_fairly(jobs_, [](const Job* job) { return job->share; });
  std::vector<Job*> jobs;
  for (const bool paused : {false, true}) {
    std::ranges::copy_if(jobs_, std::back_inserter(jobs),
                         [&](const Job* job) { return job->paused == paused; });
  }
  choose_running(jobs);

  std::vector<Job*> leaders;
  std::vector<Job*> ready;
  for (Job* job : jobs) {
    job->caught_up_ = false;
    if (!job->running_ || job->paused) continue;
    if (job->held) {
      job->state.share_pages(job->first_output());
      job->count_reused();
      continue;
    }
    const SequenceState& state = job->state;
    job->awaited_end_ = INT_MAX;
    job->caught_up_ = state.pending() == 1 || catch_up(*job, leaders);
    if (state.pending() > 1) leaders.push_back(job);
    if (job->caught_up_) ready.push_back(job);
  }

  const std::vector<int> shares = divide_rows(ready, cost);
  auto share = shares.begin();
  Step step;
  for (Job* job : ready) {
    if (!job->running_) break;  // An older job preempted it, and all the jobs after it.
    const int position = job->state.computed();
    const int tokens = *share++;
    if (tokens == 0 || !reserve(*job, tokens, jobs)) continue;
    const int outputs = std::clamp(position + tokens - job->first_output(), 0, tokens);
    step.slices.push_back({job, tokens, outputs});
    if (job->decodes()) {
      step.work.add_decode(position);
    } else {
      step.work.add_prompt(position, tokens, outputs);
    }
  }
  if (!step.slices.empty()) charge(step, cost.seconds(step.work));
  return step;
}

void Scheduler::commit(const Step& step) {
  computed_tokens_ += step.work.rows;
  for (const Slice& slice : step.slices) commit(*slice.job, slice.tokens);
}

void Scheduler::commit(Job& job, int tokens) {
  const int first_computed_page = job.state.full_pages();
  job.state.commit(tokens);
  job.furthest_ = std::max(job.furthest_, job.state.computed());
  if (disk_) disk_->save(job.state, first_computed_page, job.disk_);
}

SchedulerStats Scheduler::stats() const {
  const auto running = static_cast<int>(std::ranges::count(jobs_, true, &Job::running_));
  return {.running = running,
          .waiting = static_cast<int>(jobs_.size()) - running,
          .pages = pool_->capacity(),
          .held_pages = pool_->held_pages(),
          .cached_pages = pool_->cached_pages(),
          .preemptions = preemptions_,
          .computed_tokens = computed_tokens_};
}

void Scheduler::audit() const {
  std::vector<PageId> holds = disk_ ? disk_->held_pages() : std::vector<PageId>();
  for (const Job* job : jobs_) {
    std::ranges::copy(job->state.pages(), std::back_inserter(holds));
    job->state.groups().list_holds(holds);
  }
  pool_->audit(holds);
}

}  // namespace tandem
