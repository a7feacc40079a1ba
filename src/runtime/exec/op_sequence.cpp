#include "runtime/exec/op_sequence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "runtime/graph/ops.h"
#include "runtime/profile/op_run.h"

namespace tandem {
namespace {

tandem_op describe(const Node& node, std::span<const tandem_tensor> tensors) {
  auto op = abi_struct<tandem_op>();
  const auto tensor = [&](ValueId id) { return id == kNoValue ? nullptr : &tensors[id]; };
  for (size_t i = 0; i < TANDEM_MAX_OPERANDS; ++i) {
    op.inputs[i] = tensor(node.inputs[i]);
    op.outputs[i] = tensor(node.outputs[i]);
    op.vectors[i] = node.vectors[i];
    if (const Weight* weight = node.weights[i])
      op.weights[i] = weight->streamed ? &weight->streamed->room : &weight->descriptor;
  }
  op.kind = node.kind;
  op.kv = node.kv;
  op.delta = node.delta;
  op.first_column = node.first_column;
  op.params = node.params;
  op.cap = node.cap;
  op.flags = node.flags;
  op.activation = node.activation;
  op.keys = node.keys;
  op.mask = node.mask;
  op.window = node.window;
  op.head_dim = node.head_dim;
  op.epsilon = node.epsilon;
  op.scale = node.scale;
  return op;
}

// Gives the op one shard of each weight, and returns false if that leaves it none.
bool take_shards(const Node& node, size_t index, tandem_op& op) {
  const bool has_an_output_each = node.outputs[1] != kNoValue;
  const tandem_op whole = op;
  std::ranges::fill(op.weights, nullptr);
  if (has_an_output_each) {
    std::ranges::fill(op.outputs, nullptr);
    std::ranges::fill(op.vectors, nullptr);
  }
  size_t kept = 0;
  for (size_t i = 0; i < TANDEM_MAX_OPERANDS && node.weights[i] != nullptr; ++i) {
    const Shard& shard = node.weights[i]->shards[index];
    if (shard.rows.empty()) continue;
    if (has_an_output_each) {
      op.outputs[kept] = whole.outputs[i];
      op.vectors[kept] = whole.vectors[i];
    }
    op.weights[kept++] = &shard.descriptor;
  }
  return kept > 0;
}

// A rank's pages hold its own heads from their start.
void take_heads(IndexRange heads, tandem_op& op, tandem_kv_layer& kv) {
  op.first_head = static_cast<int32_t>(heads.begin);
  op.head_count = static_cast<int32_t>(heads.size());
  if (op.kv == nullptr) return;
  kv = *std::exchange(op.kv, &kv);
  kv.offset -= heads.begin * tandem_kv_head_bytes(&kv);
}

// Returns how many pieces a yielding phase is cut into. It is quadratic, as attention's work is in
// a text's length.
int64_t pieces_of_a_phase(const tandem_step& step) {
  constexpr int kRowsOfOnePiece = 512;
  const int64_t share = std::max(1, step.rows / kRowsOfOnePiece);
  return share * share;
}

}  // namespace

tandem_tensor make_tensor(const ValueInfo& value, int64_t rows, void* data) {
  if (value.is_image()) {
    const auto [height, width] = value.image;
    return {sizeof(tandem_tensor), value.type, data, 3, {height, width, value.width}};
  }
  return {sizeof(tandem_tensor), value.type, data, 2, {rows, value.width}};
}

OpSequence::Part::~Part() {
  if (pack != nullptr) pack->api().destroy(kernel.state);
}

OpSequence::OpSequence(Device device, std::span<const Node> nodes,
                       std::span<const tandem_tensor> tensors)
    : device_(std::move(device)) {
  size_t most_parts = 1;
  for (const Node& node : nodes) {
    add_op(node, tensors);
    most_parts = std::max(most_parts, ops_.back().parts.size());
  }
  phases_.reserve(stages_.size());
  scratch_ = DeviceBuffer(device_.packs.front(), scratch_stride_ * device_.pool->size());
  workspace_ = DeviceBuffer(device_.packs.front(), workspace_stride_ * most_parts);
}

void OpSequence::add_op(const Node& node, std::span<const tandem_tensor> tensors) {
  const size_t shards = node.weights[0] == nullptr ? 0 : node.weights[0]->shards.size();
  Op& op = ops_.emplace_back(node, shards > 0 && device_.ranks == nullptr ? shards : 1);
  op.descriptor = describe(node, tensors);
  op.pack = device_.packs.front().get();
  int64_t phases = 0;
  for (size_t index = 0; index < op.parts.size(); ++index) {
    Part& part = op.parts[index];
    part.descriptor = op.descriptor;
    const size_t shard = device_.ranks != nullptr ? device_.ranks->rank() : index;
    if ((shards > 0 && !take_shards(node, shard, part.descriptor)) ||
        (node.heads && node.heads->empty()) || (node.host && !node.host->has_kernel())) {
      continue;
    }
    if (node.heads) take_heads(*node.heads, part.descriptor, part.kv);
    prepare(node, part);
    op.pack = part.pack;
    op.runs_outside = (part.kernel.flags & TANDEM_RUNS_OUTSIDE) != 0;
    phases = part.kernel.phases;
    scratch_stride_ = std::max(scratch_stride_, round_up(part.kernel.scratch_bytes, 128));
    workspace_stride_ = std::max(workspace_stride_, round_up(part.kernel.workspace_bytes, 128));
  }
  op.stages = {std::ssize(stages_), std::ssize(stages_) + phases};
  for (int32_t phase = 0; phase < phases; ++phase)
    stages_.push_back({this, &op, phase, std::vector<int64_t>(op.parts.size())});
}

void OpSequence::prepare(const Node& node, Part& part) const {
  for (const PackPtr& pack : device_.packs) {
    if (node.weights[0] != nullptr && node.weights[0]->pack != pack.get()) continue;
    part.kernel = abi_struct<tandem_kernel>();
    auto error = abi_struct<tandem_error>();
    const int status = pack->api().prepare(&part.descriptor, &part.kernel, &error);
    if (status == TANDEM_UNSUPPORTED) continue;
    if (status != TANDEM_OK)
      pack->check(status, error, fmt::format("prepare {}", op_name(node.kind)));
    part.pack = pack.get();
    return;
  }
  fail(
      "neither the {} pack nor one with its numerics offers this model's '{}' op. Choose "
      "another --pack.",
      device_.packs.front()->name(), op_name(node.kind));
}

void OpSequence::run(const tandem_step& step) {
  step_ = &step;
  timed_ = is_timed();
  if (timed_) intervals_.assign(stages_.size() * device_.pool->size(), {});
  phases_.clear();  // A step that failed may have left some.
  for (const Op& op : ops_) {
    if (op.node.host) {
      flush();
      op.node.host->run({op.descriptor, step, *device_.pool, [&] {
                           queue(op);
                           flush();
                         }});
    } else {
      queue(op);
    }
    if (op.node.gathers.empty()) continue;
    flush();
    gatherer_.gather(*device_.ranks, op.node, op.descriptor, step);
  }
  flush();
  if (timed_) report_to_profiler();
}

void OpSequence::queue(const Op& op) {
  const auto task = timed_ ? run_timed_task : run_task;
  bool is_counted = false;
  for (Stage& stage : std::span(stages_).subspan(op.stages.begin, op.stages.size())) {
    int64_t tasks = 0;
    for (size_t index = 0; index < op.parts.size(); ++index) {
      const Part& part = op.parts[index];
      if (part.pack != nullptr)
        tasks += part.pack->api().count_tasks(part.kernel.state, step_, stage.phase);
      stage.ends[index] = tasks;
    }
    if (tasks == 0) continue;
    if (!std::exchange(is_counted, true)) op.pack->count_ops(1);
    if (!op.runs_outside) {
      phases_.push_back(
          {task, &stage, tasks, 0, op.parts.size() > 1 ? stage.ends.data() : nullptr});
      continue;
    }
    flush();
    for (int64_t index = 0; index < tasks; ++index) task(&stage, index, 0);
  }
}

void OpSequence::flush() {
  if (phases_.empty()) return;
  if (device_.yields) {
    device_.pool->run_yielding(phases_, pieces_of_a_phase(*step_));
  } else {
    device_.pool->run(phases_);
  }
  phases_.clear();
}

std::span<OpRun::Interval> OpSequence::intervals_of(const Stage& stage) {
  const size_t threads = device_.pool->size();
  return std::span(intervals_).subspan((&stage - stages_.data()) * threads, threads);
}

void OpSequence::run_timed_task(const void* stage, int64_t index, int thread) {
  const auto& known = *static_cast<const Stage*>(stage);
  OpRun::Interval& interval = known.sequence->intervals_of(known)[thread];
  if (interval.end == OpRun::Clock::time_point()) interval.begin = OpRun::Clock::now();
  run_task(stage, index, thread);
  known.op->pack->synchronize();
  interval.end = OpRun::Clock::now();
}

void OpSequence::report_to_profiler() {
  const Op* reported = nullptr;
  for (const Stage& stage : stages_) {
    const Op& op = *stage.op;
    const auto has_run = [](const OpRun::Interval& interval) {
      return interval.end != OpRun::Clock::time_point();
    };
    if (std::ranges::none_of(intervals_of(stage), has_run)) continue;
    OpRun run = describe_run(op.node, op.descriptor, *step_);
    run.first_phase = std::exchange(reported, &op) != &op;
    if (!run.first_phase) run.bytes = run.operations = 0;
    run.threads = intervals_of(stage);
    device_.profiler->add_op(run);
  }
}

void OpSequence::run_task(const void* stage, int64_t index, int thread) {
  const auto& [sequence, op, phase, ends] = *static_cast<const Stage*>(stage);
  size_t part = 0;
  while (index >= ends[part]) ++part;
  const tandem_task task{sizeof(tandem_task),
                         phase,
                         part == 0 ? index : index - ends[part - 1],
                         sequence->step_,
                         sequence->scratch_.data() + thread * sequence->scratch_stride_,
                         sequence->workspace_.data() + part * sequence->workspace_stride_};
  op->pack->api().run(op->parts[part].kernel.state, &task);
}

}  // namespace tandem
