#pragma once

#include <functional>
#include <map>

#include "train/attention.h"
#include "train/trainable_draft.h"

namespace tandem::train {

// The gradient of a value. It takes memory only from its first term on.
class Gradient {
 public:
  Gradient(int64_t rows, int64_t width) : rows_(rows), width_(width) {}

  [[nodiscard]] bool empty() const { return !sum_; }
  // To add to. It starts as zeros.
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
  std::vector<int32_t> outputs;  // Rows, ascending.
  // Which rows of the pass numbered `source`, this one or an earlier, a row attends to.
  std::function<Range(const Node& attention, int row, size_t source)> sees;
};

// Runs the graphs that the engine replays, and keeps what it takes to go back through them. Row ops
// run on the very kernels that serve. What a pass writes to a cache stays for the later passes.
class Tape {
 public:
  struct Results {
    Variable hidden;  // Normalised, before the head. Empty if the graph gives none.
    std::vector<Variable> taps;
  };

  // Unless it `learns`, it keeps only the caches.
  Tape(const TrainableDraft& draft, const Compute& compute, bool learns)
      : draft_(draft), compute_(compute), learns_(learns) {}

  Results run(const Pass& pass, std::vector<Variable> inputs);

  // Carries the gradients that the results were given back into the parameters'. Only once.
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
