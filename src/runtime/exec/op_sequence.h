#pragma once

#include <deque>
#include <span>
#include <vector>

#include "runtime/exec/batch.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/graph/graph.h"
#include "runtime/packs/pack.h"
#include "runtime/profile/profiler.h"
#include "runtime/split/gather.h"

namespace tandem {

// Says where ops run. The pool and the profiler must outlive whatever is built on it.
struct Device {
  PackList packs;
  ThreadPool* pool;
  Profiler* profiler = nullptr;
  bool yields = false;     // Lets other models' steps run in the middle of its long ones.
  Ranks* ranks = nullptr;  // Set if this process holds only its share of the model.
};

tandem_tensor make_tensor(const ValueInfo& value, int64_t rows, void* data);

// Holds nodes with their kernels resolved and their memory fixed, ready for any batch that fits.
class OpSequence {
 public:
  // `tensors` is indexed by ValueId, and outlives the sequence.
  OpSequence(Device device, std::span<const Node> nodes, std::span<const tandem_tensor> tensors);
  OpSequence(const OpSequence&) = delete;
  OpSequence& operator=(const OpSequence&) = delete;

  // Runs the ops as one parallel region, broken only by gathers and by what runs outside it.
  // Without those, it allocates nothing unless it is being profiled. On a GPU it only queues the
  // work, and needs a DeviceLock.
  void run(const tandem_step& step);
  // Returns true if the current step must time each op.
  [[nodiscard]] bool is_timed() const {
    return device_.profiler != nullptr && device_.profiler->times_ops();
  }

  [[nodiscard]] const Pack& pack_of(size_t node) const { return *ops_[node].pack; }

 private:
  // An op as a pack gets it: all of it, or what one NUMA node or this rank does.
  struct Part {
    Part() = default;
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    ~Part();

    tandem_op descriptor{};
    tandem_kv_layer kv{};
    tandem_kernel kernel{};
    const Pack* pack = nullptr;  // Set once the kernel is prepared. A part with no work has none.
  };

  struct Op {
    explicit Op(Node from, size_t part_count) : node(std::move(from)), parts(part_count) {}

    Node node;
    tandem_op descriptor{};
    std::vector<Part> parts;  // One, or one for each NUMA node.
    const Pack* pack = nullptr;
    bool runs_outside = false;
    IndexRange stages;
  };

  // One phase of one op, which is the context of that phase's tasks.
  struct Stage {
    OpSequence* sequence;
    const Op* op;
    int32_t phase;
    std::vector<int64_t> ends;  // Where each part's tasks end, in the current step.
  };

  void add_op(const Node& node, std::span<const tandem_tensor> tensors);
  void prepare(const Node& node, Part& part) const;
  void queue(const Op& op);
  void flush();
  static void run_task(const void* stage, int64_t index, int thread);
  static void run_timed_task(const void* stage, int64_t index, int thread);
  std::span<OpRun::Interval> intervals_of(const Stage& stage);
  void report_to_profiler();

  Device device_;
  std::deque<Op> ops_;
  std::vector<Stage> stages_;
  std::vector<Phase> phases_;
  DeviceBuffer scratch_;
  int64_t scratch_stride_ = 0;
  DeviceBuffer workspace_;
  int64_t workspace_stride_ = 0;  // Each part of an op has its own.
  Gatherer gatherer_;
  const tandem_step* step_ = nullptr;
  bool timed_ = false;
  std::vector<OpRun::Interval> intervals_;  // [stage][thread], in a step that is profiled.
};

}  // namespace tandem
