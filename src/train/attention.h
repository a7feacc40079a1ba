#pragma once

#include <vector>

#include "train/compute.h"

// Attention whose keys are tensors and not pages, with its derivative.
namespace tandem::train {

// Rows from `begin` up to `end`.
struct Range {
  int begin = 0;
  int end = 0;

  [[nodiscard]] int size() const { return end - begin; }
};

// What one pass left in a layer's cache.
struct KeySet {
  Matrix keys;
  Matrix values;
  std::vector<Range> seen;  // By each query. Each query sees something in some set.

  // For the backward pass, which adds to them.
  Matrix key_gradient;
  Matrix value_gradient;
};

struct Attention {
  Matrix queries;
  std::vector<KeySet> sets;
  int head_dim;
  float scale;

  [[nodiscard]] Matrix forward(const Compute& compute) const;
  // It computes the probabilities again, since keeping them would take more memory than the rest.
  void backward(const Compute& compute, const Matrix& output_gradient,
                const Matrix& query_gradient) const;
};

}  // namespace tandem::train
