#pragma once

#include <functional>
#include <map>

#include "train/attention.h"
#include "train/trainable_draft.h"

namespace tandem::train {

// The gradient of a value. It is allocated only when its first term is added.
class Gradient {
 public:
  Gradient(int64_t rows, int64_t width) : rows_(rows), width_(width) {}

  [[nodiscard]] bool empty() const { return !sum_; }
  // Returns the sum to add a term to. It starts as zeros.
  const Matrix& sum();
  void add_product(const Compute& compute, View a, View b);

 private:
  int64_t rows_;
  int64_t width_;
  Matrix sum_;
};

struct Variable {
  Matrix value;
  std::shared_ptr<Gradient> gradient;  // Null if no parameter has touched the value.
};

// One run of a draft's graph, over rows from any number of documents.
struct Pass {
  const Graph* graph = nullptr;
  std::vector<TokenId> tokens;
  std::vector<int32_t> positions;
  std::vector<int32_t> outputs;  // The output rows, in ascending order.
  // Returns the rows that `row` attends to in the pass numbered `source`, which is this pass or an
  // earlier one.
  std::function<Range(const Node& attention, int row, size_t source)> sees;
};

// An autograd tape. It runs the graphs that the engine replays, and records what the backward pass
// needs. Row ops run on the same kernels as in serving. What a pass writes to a cache stays there
// for the later passes.
class Tape {
 public:
  struct Results {
    Variable hidden;  // The normalised states before the head. Empty if the graph gives none.
    std::vector<Variable> taps;
  };

  // If `learns` is false, the tape records nothing but the caches.
  Tape(const TrainableDraft& draft, const Compute& compute, bool learns)
      : draft_(draft), compute_(compute), learns_(learns) {}

  Results run(const Pass& pass, std::vector<Variable> inputs);

  // Propagates the results' gradients back to the parameters. Call it only once.
  void backward();

 private:
  struct Cached {
    Variable keys;
    Variable values;
  };
  using Backward = std::function<void(const Matrix& dy)>;

  Variable apply(const Node& node, const Pass& pass, const Variable& a, const Variable& b);
  Variable linear(const Node& node, const Variable& x);
  Variable attend(const Node& node, const Pass& pass, const Variable& queries);
  [[nodiscard]] Matrix run_on_pack(Node node, const Pass& pass, const Matrix& a,
                                   const Matrix& b) const;
  Variable record(Matrix value, Backward backward);

  const TrainableDraft& draft_;
  const Compute& compute_;
  bool learns_;
  std::map<const tandem_kv_layer*, std::vector<Cached>> caches_;  // An entry for each pass.
  std::vector<std::pair<std::shared_ptr<Gradient>, Backward>> steps_;
};

}  // namespace tandem::train
