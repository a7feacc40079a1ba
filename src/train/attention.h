#pragma once

#include <vector>

#include "train/compute.h"

// Attention over keys that are plain tensors and not KV pages, with its derivative.
namespace tandem::train {

// The half-open range of rows [begin, end).
struct Range {
  int begin = 0;
  int end = 0;

  [[nodiscard]] int size() const { return end - begin; }
};

// The keys and values that one pass left in a layer's cache.
struct KeySet {
  Matrix keys;
  Matrix values;
  // The rows that each query sees. Every query sees something in some set.
  std::vector<Range> seen;

  // The backward pass adds to these.
  Matrix key_gradient;
  Matrix value_gradient;
};

struct Attention {
  Matrix queries;
  std::vector<KeySet> sets;
  int head_dim;
  float scale;

  [[nodiscard]] Matrix forward(const Compute& compute) const;
  // This recomputes the attention probabilities, because keeping them would take more memory than
  // everything else.
  void backward(const Compute& compute, const Matrix& output_gradient,
                const Matrix& query_gradient) const;
};

}  // namespace tandem::train
