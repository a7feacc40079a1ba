#pragma once

#include "engine/scheduler/step_cost.h"

namespace tandem::testing {

// Returns the initial estimate for a model of SmolLM2-135M's shape on two threads.
inline StepCost initial_cost() {
  constexpr ModelCost kModel{.weight_bytes = 143e6,
                             .active_weight_bytes = 143e6,
                             .row_operations = 212'336'640,
                             .output_operations = 56'623'104,
                             .key_operations = 69'120};
  return {kModel, 737'280, 2};
}

// Returns that estimate after a large step has confirmed it.
inline StepCost nominal_cost() {
  StepCost cost = initial_cost();
  const StepWork large{.rows = 512};
  cost.learn(large, cost.seconds(large));
  return cost;
}

}  // namespace tandem::testing
