#pragma once

#include <string>
#include <utility>
#include <vector>

#include "train/compute.h"
#include "train/trainable_draft.h"

namespace tandem::train {

struct OptimizerOptions {
  bool muon = true;  // Muon takes the matrices, at ten times the rate. AdamW takes the rest.
  double learning_rate = 3e-4;
  double clip = 1;  // The largest norm of all the gradients together, or 0 for no limit.
};

// Muon and AdamW follow PyTorch's definitions, with the settings of speculators.
class Optimizer {
 public:
  Optimizer(TrainableDraft& draft, const Compute& compute, OptimizerOptions options);

  // Clips the gradients, and returns their norm before clipping.
  double clip() const;
  // Updates the parameters and clears the gradients. `step` counts from 0, and `rate` is the
  // schedule's multiplier of the learning rate.
  void update(int64_t step, double rate) const;

  // Returns the parameters and their moments, by name. That is all that a run needs to resume.
  [[nodiscard]] std::vector<std::pair<std::string, Matrix>> state() const;
  // Returns the size of this rank's parameters, gradients and moments.
  [[nodiscard]] uint64_t state_bytes() const;

 private:
  struct Slot {
    Parameter* parameter;
    Matrix first;
    Matrix second;  // Empty under Muon.
  };

  void adamw(const Slot& slot, int64_t step, double rate) const;
  void muon(const Slot& slot, double rate) const;

  const Compute& compute_;
  const ShardGroup& shards_;
  OptimizerOptions options_;
  std::vector<Slot> slots_;
};

// Applies five Newton-Schulz steps in f32, which bring every singular value near 1. It overwrites
// `x`.
Matrix orthogonalize(const Compute& compute, Matrix x);

}  // namespace tandem::train
