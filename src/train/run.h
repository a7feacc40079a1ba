#pragma once

#include <atomic>

#include "train/trainer.h"

namespace tandem::train {

enum class Schedule : uint8_t { linear, cosine, constant };

// Returns the learning rate's multiplier for a step that takes a run's progress from `done` to
// `next`. It rises over the first hundredth, and then falls to zero.
double rate_at(Schedule schedule, double done, double next);

// A run ends at the first of the recipe's epochs, `steps` and `seconds`. At least one is set.
struct RunOptions {
  std::filesystem::path folder;
  std::optional<int> steps;
  std::optional<double> seconds;
  Schedule schedule = Schedule::linear;
  std::optional<int> checkpoint_steps;  // By default there is one each minute.
  const std::atomic<bool>* interrupted = nullptr;
};

struct RunResult {
  int64_t steps = 0;
  double seconds = 0;  // This adds up every resumed part of the run.
  bool complete = false;
  std::optional<Record> last;  // The last validation or, if there was none, the last step.
  std::filesystem::path plot;
};

// Trains from the folder's checkpoint, or from the start, with validations and checkpoints.
RunResult run_training(Trainer& trainer, const Ranks& ranks, const RunOptions& options);

}  // namespace tandem::train
