#pragma once

#include <string>
#include <utility>
#include <vector>

#include "train/compute.h"
#include "train/trainable_draft.h"

namespace tandem::train {

struct OptimizerOptions {
  bool muon = true;  // For the matrices, at ten times the rate. AdamW takes the rest, or all.
  double learning_rate = 3e-4;
  double clip = 1;  // The largest norm of all the gradients together, or 0 for any.
};

// Both follow PyTorch's definitions, with the settings of speculators.
class Optimizer {
 public:
  Optimizer(std::deque<Parameter>& parameters, const Compute& compute, OptimizerOptions options);

  // Returns the gradients' norm before it.
  double clip() const;
  // `step` counts from 0, and `rate` is the schedule's share of the learning rate. It clears the
  // gradients.
  void update(int64_t step, double rate) const;

  // The parameters and their moments, by name: all that a run needs to go on.
  [[nodiscard]] std::vector<std::pair<std::string, Matrix>> state() const;

 private:
  struct Slot {
    Parameter* parameter;
    Matrix first;
    Matrix second;  // Empty under Muon.
  };

  void adamw(const Slot& slot, int64_t step, double rate) const;
  void muon(const Slot& slot, double rate) const;

  const Compute& compute_;
  OptimizerOptions options_;
  std::vector<Slot> slots_;
};

// Five Newton-Schulz steps in f32, which bring every singular value near 1. It overwrites `x`.
Matrix orthogonalize(const Compute& compute, Matrix x);

}  // namespace tandem::train
