// TANDEM_OP_EXPERTS. A step's rows are grouped by expert, so each expert's weights are read once,
// by the same kernels as any other matmul. A "place" is a pair of a row and one of its experts.

#include <new>

#include "layout.h"

namespace tandem::cpu {
namespace {

constexpr int kMostDownTiles = 8;  // The most tiles of the down matrix in one task.

// Consecutive places that belong to one expert: at most one chunk of them.
struct Group {
  int32_t expert;
  int32_t first;
  int32_t count;
};

struct RoutedRow {
  int32_t row;
  int32_t choice;  // The expert's index in the row's route.
  float share;
};

// The tiles of each expert's matrix, of which a shard has only some.
struct ExpertTiles {
  ExpertTiles() = default;
  ExpertTiles(const tandem_weight& weight, int64_t rows)
      : all(ceil_div(rows, kBlock)),
        first(weight.first_row / kBlock),
        held(weight.shard_rows > 0 ? ceil_div(weight.shard_rows, kBlock) : all) {}

  int64_t all = 0;
  int64_t first = 0;
  int64_t held = 0;
};

class Experts final : public Kernel {
 public:
  explicit Experts(const tandem_op& op)
      : Kernel(op),
        widens_((op.flags & TANDEM_NARROWING) == 0),
        narrows_((op.flags & TANDEM_WIDENING) == 0),
        used_(width(*op.inputs[1]) / 2),
        slots_(row_of(op.vectors[3])) {
    for (int operand = 0; operand <= kDown; ++operand) {
      if (op.weights[operand] == nullptr) continue;
      const int which = widens_ ? operand : kDown;
      weights_[which] = op.weights[operand];
      biases_[which] = op.vectors[operand];
      layouts_[which] = find_layout(*op.weights[operand]);
    }
    inner_ = narrows_ ? padded(weights_[kDown]->columns) : width(*op.outputs[0]) / used_;
    if (widens_) hidden_tiles_ = {*weights_[kGate], inner_};
    if (narrows_) output_tiles_ = {*weights_[kDown], width(*op.outputs[0])};
    experts_ = slots_ != nullptr
                   ? width(*op.vectors[3])
                   : op.weights[0]->rows / kBlock / (widens_ ? hidden_tiles_ : output_tiles_).held;
    task_tiles_ =
        block_of(narrows_ ? uint32_t{input_type_of(*weights_[kDown])} : op.outputs[0]->type) /
        kBlock;

    const int64_t most_rows = op.outputs[0]->shape[0];
    const auto after = [](int64_t start, int64_t bytes) {
      return start + ceil_div(bytes, kCacheLine) * kCacheLine;
    };
    places_at_ = after(0, most_groups(most_rows) * sizeof(Group));
    inputs_at_ = after(places_at_, most_rows * used_ * sizeof(RoutedRow));
    hidden_at_ = after(inputs_at_, widens_ ? most_rows * used_ * row_bytes(kGate) : 0);
    end_ = after(hidden_at_, narrows_ ? most_rows * used_ * row_bytes(kDown) : 0);
  }

  void describe(tandem_kernel& kernel) const override {
    kernel.phases = kPhases;
    kernel.scratch_bytes = std::max<int64_t>(sizeof(float) * (task_tiles_ + 1) * kTileFloats,
                                             experts_ * sizeof(int32_t));
    kernel.workspace_bytes = end_;
  }

  // The routing is not known yet, so this counts tasks for the most groups that there could be.
  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int phase) const override {
    if (rows(step) == 0) return 0;
    if (phase == kSorting) return 1;
    if (phase == kSumming) return ceil_div(output_tiles_.held, down_tiles(step));
    return most_groups(rows(step)) * (phase == kGathering ? 1 : hidden_tiles_.held / task_tiles_);
  }

  void run(const tandem_task& task) const override {
    if (task.phase == kSorting) {
      sort_places(task);
    } else if (task.phase == kGathering) {
      gather_inputs(task, groups(task)[task.index]);
    } else if (task.phase == kWidening) {
      const int64_t tile = task.index * task_tiles_;
      widen(task, groups(task)[tile / hidden_tiles_.held], tile % hidden_tiles_.held);
    } else {
      sum_outputs(task);
    }
  }

 private:
  enum Matrix : uint8_t { kGate, kUp, kDown };
  enum Phase : uint8_t { kSorting, kGathering, kWidening, kSumming, kPhases };

  [[nodiscard]] int64_t most_groups(int64_t rows) const {
    return std::min(experts_, rows * used_) + (rows > kChunkRows ? rows * used_ / kChunkRows : 0);
  }

  [[nodiscard]] int64_t down_tiles(const tandem_step& step) const {
    return std::clamp<int64_t>(output_tiles_.held / (8 * step.threads), 1, kMostDownTiles);
  }

  // Returns the bytes of one place's input to the matrix `which`.
  [[nodiscard]] int64_t row_bytes(int which) const {
    const tandem_type type = input_type_of(*weights_[which]);
    return ceil_div(weights_[which]->columns, block_of(type)) * block_bytes(type);
  }

  static Group* groups(const tandem_task& task) { return static_cast<Group*>(task.workspace); }

  [[nodiscard]] RoutedRow* places(const tandem_task& task) const {
    return reinterpret_cast<RoutedRow*>(static_cast<std::byte*>(task.workspace) + places_at_);
  }

  [[nodiscard]] tandem_tensor input_of(const tandem_task& task, const Group& group,
                                       int which) const {
    std::byte* all =
        static_cast<std::byte*>(task.workspace) + (which == kDown ? hidden_at_ : inputs_at_);
    return {sizeof(tandem_tensor),
            input_type_of(*weights_[which]),
            all + group.first * row_bytes(which),
            2,
            {group.count, weights_[which]->columns}};
  }

  void sort_places(const tandem_task& task) const {
    const int total = rows(*task.step);
    const auto each_place = [&](const auto& visit) {
      for (int row = 0; row < total; ++row) {
        const float* route = row_of(op_.inputs[1], row);
        for (int i = 0; i < used_; ++i) {
          const auto expert = static_cast<int>(route[i]);
          if (slots_ == nullptr || slots_[expert] >= 0)
            visit(expert, RoutedRow{row, i, route[used_ + i]});
        }
      }
    };
    auto* next = static_cast<int32_t*>(task.scratch);
    std::fill_n(next, experts_, 0);
    each_place([&](int expert, const RoutedRow& /*routed*/) { ++next[expert]; });
    Group* group = groups(task);
    for (int32_t expert = 0, first = 0; expert < experts_; ++expert) {
      const int32_t end = first + std::exchange(next[expert], first);
      for (; first < end; first += group++->count) {
        *group = {expert, first, std::min(kChunkRows, end - first)};
      }
    }
    std::fill(group, groups(task) + most_groups(total), Group{});
    each_place([&](int expert, const RoutedRow& routed) { places(task)[next[expert]++] = routed; });
  }

  void gather_inputs(const tandem_task& task, const Group& group) const {
    const tandem_tensor& source = *op_.inputs[0];
    const tandem_tensor target = input_of(task, group, widens_ ? kGate : kDown);
    const int block = block_of(source.type);
    for (int r = 0; r < group.count; ++r) {
      const RoutedRow routed = places(task)[group.first + r];
      const int64_t column = widens_ ? 0 : routed.choice * inner_;
      const auto copy_blocks = [&]<class Block>(const BlockRow<Block>& from) {
        const BlockRow<Block> to(target, r, group.count);
        for (int64_t i = 0; i * block < width(target); ++i) to[i] = from[column / block + i];
      };
      if (source.type == TANDEM_F32) {
        std::copy_n(row_of(source, routed.row) + column, padded(width(target)), row_of(target, r));
      } else if (source.type == TANDEM_Q8) {
        copy_blocks(BlockRow<tandem_q8_block>(source, routed.row, rows(*task.step)));
      } else {
        copy_blocks(BlockRow<tandem_rotated_block>(source, routed.row, rows(*task.step)));
      }
    }
  }

  // `tile` counts those that the weight holds of the group's expert.
  void multiply_tile(const tandem_task& task, const Group& group, int which, int64_t tile,
                     float* out) const {
    const ExpertTiles& tiles = which == kDown ? output_tiles_ : hidden_tiles_;
    const int64_t slot = slots_ == nullptr ? group.expert : static_cast<int>(slots_[group.expert]);
    layouts_[which]->multiply(*weights_[which], slot * tiles.held + tile,
                              input_of(task, group, which), 0, group.count, out);
    add_bias(biases_[which], group.expert * tiles.all + tiles.first + tile, group.count, out);
  }

  void widen(const tandem_task& task, const Group& group, int64_t tile) const {
    if (group.count == 0) return;
    auto* tiles = static_cast<float*>(task.scratch);
    for (int i = 0; i < task_tiles_; ++i)
      widen_tile(task, group, tile + i, tiles + i * kTileFloats);
    const tandem_tensor target = narrows_ ? input_of(task, group, kDown) : *op_.outputs[0];
    const int total = narrows_ ? group.count : rows(*task.step);
    for (int r = 0; r < group.count; ++r) {
      const RoutedRow routed = narrows_ ? RoutedRow{r, 0, 0} : places(task)[group.first + r];
      write_row(target, routed.row, total,
                routed.choice * inner_ + (hidden_tiles_.first + tile) * kBlock,
                task_tiles_ * kBlock, tiles + r * kBlock, kTileFloats);
    }
  }

  // The tile after `gates` serves as scratch.
  void widen_tile(const tandem_task& task, const Group& group, int64_t tile, float* gates) const {
    float* ups = gates + kTileFloats;
    multiply_tile(task, group, kGate, tile, gates);
    if (layouts_[kUp] == nullptr) {
      for (int at = 0; at < group.count * kBlock; at += kLanes)
        store(gates + at, activate(op_.activation, load<Floats>(gates + at)));
      return;
    }
    multiply_tile(task, group, kUp, tile, ups);
    const bool capped = (op_.flags & TANDEM_CAPPED) != 0;
    for (int at = 0; at < group.count * kBlock; at += kLanes) {
      const auto gate = load<Floats>(gates + at);
      const auto up = load<Floats>(ups + at);
      store(gates + at, capped ? capped_gate(op_.activation, gate, up, splat(op_.scale))
                               : activate(op_.activation, gate) * up);
    }
  }

  // A task owns some columns of every row, so it can add the experts' outputs in a fixed order.
  void sum_outputs(const tandem_task& task) const {
    const tandem_tensor& output = *op_.outputs[0];
    const int total = rows(*task.step);
    const int64_t begin = task.index * down_tiles(*task.step);
    const int64_t end = std::min(output_tiles_.held, begin + down_tiles(*task.step));
    const auto sums_of = [&](int row, int64_t tile) {
      return row_of(output, row) + (output_tiles_.first + tile) * kBlock;
    };
    for (int row = 0; row < total && slots_ == nullptr; ++row)
      std::fill(sums_of(row, begin), sums_of(row, end), 0.0F);
    auto* products = static_cast<float*>(task.scratch);
    for (int64_t index = 0; index < most_groups(total) && groups(task)[index].count > 0; ++index) {
      const Group group = groups(task)[index];
      for (int64_t tile = begin; tile < end; ++tile) {
        multiply_tile(task, group, kDown, tile, products);
        for (int r = 0; r < group.count; ++r) {
          const auto [row, choice, share] = places(task)[group.first + r];
          float* sums = sums_of(row, tile);
          for (int at = 0; at < kBlock; at += kLanes) {
            store(sums + at, fma(load<Floats>(products + r * kBlock + at), splat(share),
                                 load<Floats>(sums + at)));
          }
        }
      }
    }
  }

  bool widens_;
  bool narrows_;
  int64_t used_;  // The number of experts that each row uses.
  const float* slots_;
  const tandem_weight* weights_[3] = {};
  const tandem_tensor* biases_[3] = {};
  const Layout* layouts_[3] = {};
  int64_t inner_ = 0;  // An expert's padded width.
  ExpertTiles hidden_tiles_;
  ExpertTiles output_tiles_;
  int64_t experts_ = 0;
  int task_tiles_ =
      1;  // The hidden tiles that one task widens: a block of the down matrix's input.
  // These are offsets into the workspace, which starts with the groups.
  int64_t places_at_ = 0;
  int64_t inputs_at_ = 0;
  int64_t hidden_at_ = 0;
  int64_t end_ = 0;
};

}  // namespace

Kernel* prepare_experts(const tandem_op& op) {
  const uint32_t input_type = op.inputs[0]->type;
  const bool is_half = (op.flags & (TANDEM_WIDENING | TANDEM_NARROWING)) != 0;
  const bool offered =
      multiplies(*op.weights[0], input_type) &&
      (op.weights[1] == nullptr || multiplies(*op.weights[1], input_type)) &&
      (is_half ? op.weights[2] == nullptr : find_layout(*op.weights[2]) != nullptr) &&
      (op.outputs[0]->type == TANDEM_F32 || (op.flags & TANDEM_WIDENING) != 0);
  return offered ? new (std::nothrow) Experts(op) : nullptr;
}

}  // namespace tandem::cpu
