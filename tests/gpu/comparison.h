#pragma once

// Runs a few ops on a GPU's pack and on the portable one, with made-up weights.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/graph/recorder.h"
#include "runtime/graph/state_layout.h"
#include "runtime/packs/synthetic_weights.h"

namespace tandem::testing {

// What a case records its ops with.
struct Workbench {
  // Values that depend on the token, and have the same bits on every pack.
  Value input(int width);
  Linear linear(DType type, int rows, int columns, bool with_bias = true);
  Norm norm(int width, bool with_bias = false);

  Recorder& g;
  SyntheticWeights& make;
  StateLayout& state;
};

// For each step, how many rows each sequence adds.
using Steps = std::vector<std::vector<int>>;

struct Case {
  std::string name;
  std::function<Value(Workbench&)> record;
  Steps steps;
  // The most that a row may be out, for its length. The second is for steps that go to cuBLAS.
  double tolerance;
  double tolerance_of_many_rows = tolerance;
  bool has_same_pages = false;  // To the byte.
  int first_position = 0;
  int few_rows = 32;          // The most that stay with our own kernels.
  int64_t skipped_bytes = 0;  // The first page that is used starts this far into the memory.
};

enum class Way : uint8_t { plain, planned };

struct Outcome {
  struct Row {
    std::vector<float> values;  // With the padding.
    int step_rows;
  };
  std::map<std::pair<int, int>, Row> rows;  // By sequence and position.
  std::vector<std::byte> pages;
  int graph_launches = 0;
};

Outcome run_case(const Case& which, const PackPtr& pack, Way way);

// Runs the case both ways, and returns the largest distance. Throws an Error if one is too large.
double compare_with_portable(const Case& which, const PackPtr& pack);

}  // namespace tandem::testing
