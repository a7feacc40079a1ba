#pragma once

#include <functional>
#include <memory>

#include "diffusion/float_image.h"
#include "runtime/exec/plan.h"
#include "runtime/graph/recorder.h"

namespace tandem::diffusion {

struct RunCounts {
  uint64_t captured = 0;  // Plans captured.
  uint64_t replayed = 0;
  uint64_t eager = 0;
};

// Says where and how networks run. It must outlive them.
struct Runner {
  Device device;
  bool eager = false;
  RunCounts counts;
};

// A forward pass for inputs of any size. It keeps only the plan for the last sizes, which bounds
// its memory.
class Network {
 public:
  using Inputs = std::span<const FloatImage* const>;
  using Record = std::function<Value(Recorder& g, std::span<const Value> inputs)>;

  // Records the pass once for `examples`, which loads its weights.
  Network(Runner& runner, Record record, Inputs examples);

  FloatImage run(Inputs inputs, std::span<const TokenId> tokens = {});
  FloatImage run(const FloatImage& input) { return run(std::array{&input}); }

 private:
  void record_for(Inputs inputs);

  Runner& runner_;
  Record record_;
  std::vector<Extent> extents_;
  Graph graph_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace tandem::diffusion
