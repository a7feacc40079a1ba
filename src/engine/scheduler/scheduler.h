#pragma once

#include <optional>
#include <vector>

#include "engine/engine_stats.h"
#include "engine/kv_cache/disk_tier.h"
#include "engine/kv_cache/sequence_state.h"
#include "engine/scheduler/step_plan.h"

namespace tandem {

// A sequence as the scheduler sees it. Its owner appends a token whenever none is pending.
class Job {
 public:
  Job(PagePool& pool, const Digest& root, std::vector<TokenId> prompt)
      : state(pool, root, std::move(prompt)) {}

  SequenceState state;
  // Logits are wanted for the last token, and from this position on if it is set.
  std::optional<int> score_from;
  // Its reader is behind. It gets no step, and is the first to lose its pages.
  bool paused = false;
  // Its pages come from elsewhere. It gets no step, but keeps its place and takes them up.
  bool held = false;

  [[nodiscard]] bool running() const { return running_; }

  // Positions that it was the first time spared from computing.
  [[nodiscard]] int reused_tokens() const { return reused_tokens_; }

 private:
  friend class Scheduler;

  [[nodiscard]] int first_output() const { return score_from.value_or(state.length() - 1); }

  void count_reused();

  bool running_ = false;
  bool following_ = false;  // An older job is about to compute its next tokens.
  int awaited_end_ = 0;     // In this step, the length of its shortest follower.
  int furthest_ = 0;
  int reused_tokens_ = 0;
  DiskTier::Cursor disk_;
};

// Decides which jobs have pages, and what each step computes. It knows no model and no clock.
//
// Age is the only priority. A job runs if its tokens fit beside those of the older jobs that run,
// and otherwise waits, or is pre-empted: its pages become cached ones, and when it resumes it
// computes again only those that were evicted. The pool holds any one job, so the oldest always
// advances and nobody starves.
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

  // The next step, with its pages reserved. If it is empty, nothing can be done until a job is
  // added, removed or unpaused, or a disk read ends.
  [[nodiscard]] Step schedule(const StepCost& cost);
  // After the step has run.
  void commit(const Step& step);
  // For tokens that it computed beside its slices: the guesses that were accepted.
  void commit(Job& job, int tokens);

  [[nodiscard]] SchedulerStats stats() const;
  // Throws a logic_error if a page has leaked or is held twice. For tests.
  void audit() const;

  // Before its end: waits until the disk has taken the pages of all that have left.
  void settle_disk() {
    if (disk_) disk_->settle();
  }

 private:
  void choose_running(std::span<Job* const> jobs);
  void preempt(Job& job);
  bool catch_up(Job& job, std::span<Job* const> older_prompts);
  bool reserve(Job& job, int tokens, std::span<Job* const> jobs);

  PagePool* pool_;
  std::optional<DiskTier> disk_;
  int max_running_;
  std::vector<Job*> jobs_;  // Oldest first.
  uint64_t preemptions_ = 0;
  uint64_t computed_tokens_ = 0;
};

}  // namespace tandem
