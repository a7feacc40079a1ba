#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/fair_share.h"
#include "engine/engine_stats.h"
#include "engine/kv_cache/disk_tier.h"
#include "engine/kv_cache/sequence_state.h"
#include "engine/scheduler/step_plan.h"

namespace tandem {

// A sequence as the scheduler sees it. Its owner appends a token whenever none is pending.
class Job {
 public:
  Job(PagePool& pool, const Digest& root, std::vector<TokenId> prompt, PlacedImages images = {})
      : state(pool, root, std::move(prompt), std::move(images)) {}

  SequenceState state;
  Share share;
  // Logits are wanted for the last token, and from this position on if it is set.
  std::optional<int> score_from;
  // Set while its reader is behind. The job is not computed, and is the first to be preempted.
  bool paused = false;
  // Set while another worker supplies its pages. The job is not computed, but stays admitted and
  // picks the pages up from the prefix cache.
  bool held = false;

  [[nodiscard]] bool running() const { return running_; }
  // Returns true if no cache and no other job can give it its next tokens.
  [[nodiscard]] bool caught_up() const { return caught_up_; }

  // Returns how many positions came from a cache. Those it regains after a preemption do not count.
  [[nodiscard]] int reused_tokens() const { return reused_tokens_; }

 private:
  friend class Scheduler;

  [[nodiscard]] int first_output() const { return score_from.value_or(state.length() - 1); }

  [[nodiscard]] bool decodes() const {
    return state.pending() == 1 && state.images.next(state.computed()) == nullptr;
  }

  void count_reused();

  bool running_ = false;
  bool caught_up_ = false;
  bool following_ = false;  // An older job is about to compute its next tokens.
  int awaited_end_ = 0;     // The length of the shortest job that follows it in this step.
  int furthest_ = 0;
  int reused_tokens_ = 0;
  DiskTier::Cursor disk_;
};

// Decides which jobs have pages, and what each step computes. It knows no model and no clock.
//
// Jobs are in order of age, except that API keys take turns. A job runs if its tokens fit beside
// those of the running jobs before it. Otherwise it waits, or is preempted: its pages move to the
// prefix cache, and when it resumes it recomputes only those that were evicted. The pool is large
// enough for any one job, so the first always advances and no job starves.
class Scheduler {
 public:
  struct Slice {
    Job* job;
    int tokens;
    int outputs;
  };
  struct Step {
    std::vector<Slice> slices;
    StepWork work;
  };

  // `disk` may be null.
  Scheduler(PagePool& pool, DiskCache* disk, int max_running);

  void add(Job& job) { jobs_.push_back(&job); }
  void remove(Job& job);

  // Returns the next step, with its pages reserved. If it is empty, nothing can be done until a job
  // is added, removed or unpaused, or a disk read ends.
  [[nodiscard]] Step schedule(const StepCost& cost);
  // Counts the step's tokens as computed, once it has run.
  void commit(const Step& step);
  // Commits tokens beyond the job's slice: its accepted draft tokens.
  void commit(Job& job, int tokens);

  [[nodiscard]] SchedulerStats stats() const;
  // Throws a logic_error if a page has leaked or is held twice. For tests.
  void audit() const;

  // Waits until the disk has taken the pages of all removed jobs. Call it before shutting down.
  void settle_disk() {
    if (disk_) disk_->settle();
  }

 private:
  void choose_running(std::span<Job* const> jobs);
  void preempt(Job& job);
  bool catch_up(Job& job, std::span<Job* const> older_prompts);
  [[nodiscard]] std::vector<int> divide_rows(std::span<Job* const> ready, const StepCost& cost);
  [[nodiscard]] double recent_use(const Job& job) const;
  void charge(const Step& step, double seconds);
  bool reserve(Job& job, int tokens, std::span<Job* const> jobs);

  PagePool* pool_;
  std::optional<DiskTier> disk_;
  int max_running_;
  std::vector<Job*> jobs_;
  std::map<uint64_t, double> recent_seconds_;  // What each key has had of the latest steps.
  int mixed_steps_ = 0;  // The latest steps in a row that had both streams and prompts.
  uint64_t preemptions_ = 0;
  uint64_t computed_tokens_ = 0;
};

}  // namespace tandem
