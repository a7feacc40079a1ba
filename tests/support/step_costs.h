#pragma once

#include "engine/scheduler/step_cost.h"

namespace tandem::testing {

// The first guess for a model of SmolLM2-135M's shape on two threads.
inline StepCost initial_cost() {
  ModelConfig config;
  config.vocab_size = 49152;
  config.hidden_size = 576;
  config.ffn_size = 1536;
  config.layers = 30;
  config.heads = 9;
  config.kv_heads = 3;
  config.head_dim = 64;
  return {config, 143'000'000, 737'280, 2};
}

// The same, on a machine where it has proved right.
inline StepCost nominal_cost() {
  StepCost cost = initial_cost();
  const StepWork large{.rows = 512};
  cost.learn(large, cost.seconds(large));
  return cost;
}

}  // namespace tandem::testing
