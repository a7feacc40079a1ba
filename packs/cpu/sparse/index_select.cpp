// TANDEM_OP_INDEX_SELECT. Scores go straight into each row's top list, so memory does not grow with
// the context.
//
// A task takes a few rows through all their keys. When that leaves too few tasks for the threads,
// as in decoding, a task takes a stretch of one row's keys, and a second phase chooses among the
// stretches' best. The choice is exact either way.

#include <new>
#include <numeric>

#include "index_scores.h"
#include "top_list.h"

namespace tandem::cpu {
namespace sparse {
namespace {

class IndexSelect final : public Kernel {
 public:
  explicit IndexSelect(const tandem_op& op)
      : Kernel(op),
        layer_(index_layer_of(op)),
        heads_(static_cast<int>(width(*op.inputs[0]) / layer_.dim)),
        lists_(layer_.block_keys > 0 ? heads_ : 1),
        wanted_(static_cast<int>(width(*op.outputs[0]) / lists_)),
        most_rows_(std::min(kMostRows, kIndexQueries / heads_)) {}

  void describe(tandem_kernel& kernel) const override {
    kernel.phases = 2;
    kernel.scratch_bytes =
        sizeof(IndexScores) + most_rows_ * lists_ * TopList::room_for(wanted_) * sizeof(int32_t);
    kernel.workspace_bytes = kMostStretches * lists_ * kept_ints() * sizeof(int32_t);
  }

  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int phase) const override {
    if (step.rows == 0) return 0;
    const int stretches = stretches_of(step);
    if (stretches > 1) return step.rows * (phase == 0 ? stretches : 1);
    return phase == 0 ? ceil_div(step.rows, task_rows(step)) : 0;
  }

  void run(const tandem_task& task) const override {
    const tandem_step& step = *task.step;
    const auto index = static_cast<int>(task.index);
    const int stretches = stretches_of(step);
    if (task.phase == 1) {
      join_stretches(task, index, stretches);
    } else if (stretches > 1) {
      search_stretch(task, index / stretches, index % stretches, stretches);
    } else {
      const int first = index * task_rows(step);
      for_each_sequence(
          step, first, std::min(step.rows, first + task_rows(step)),
          [&](int sequence, int begin, int end) { search_rows(task, sequence, {begin, end}); });
    }
  }

 private:
  static constexpr int kMostRows = 8;
  static constexpr int kMostStretches = 256;  // Of all the rows together.
  static constexpr int kShortestStretch = 128;

  [[nodiscard]] int keys_at(int position) const { return (position + 1) / layer_.key_positions; }

  [[nodiscard]] bool takes_all(int position) const {
    return keys_at(position) <= int64_t{wanted_} * std::max(1, layer_.block_keys);
  }

  [[nodiscard]] int task_rows(const tandem_step& step) const {
    return std::clamp(step.rows / (4 * step.threads), 1, most_rows_);
  }

  [[nodiscard]] int stretches_of(const tandem_step& step) const {
    if (step.threads == 1 || step.rows >= 2 * step.threads) return 1;
    const int deepest = deepest_position(step);
    if (takes_all(deepest)) return 1;
    return std::min(std::min(4 * step.threads, kMostStretches) / step.rows,
                    keys_at(deepest) / kShortestStretch);
  }

  // The workspace holds [row][stretch][list], each as its size, its ranks and its items.
  [[nodiscard]] int64_t kept_ints() const { return 2 * padded(wanted_) + kBlock; }
  [[nodiscard]] int32_t* kept(const tandem_task& task, int stretch, int list) const {
    return static_cast<int32_t*>(task.workspace) + (stretch * lists_ + list) * kept_ints();
  }

  [[nodiscard]] TopList new_list(const tandem_task& task, int index) const {
    auto* memory = reinterpret_cast<int32_t*>(static_cast<IndexScores*>(task.scratch) + 1);
    return {memory + index * TopList::room_for(wanted_), wanted_};
  }

  void search_rows(const tandem_task& task, int sequence, Range rows) const {
    for (; !rows.empty() && takes_all(task.step->positions[rows.begin]); ++rows.begin)
      write_all(*task.step, rows.begin);
    if (rows.empty()) return;
    TopList lists[kIndexQueries];
    search(task, sequence, rows, {0, keys_at(task.step->positions[rows.end - 1])}, lists);
    for (int row = rows.begin; row < rows.end; ++row) {
      for (int list = 0; list < lists_; ++list)
        write(row, list, lists[(row - rows.begin) * lists_ + list]);
    }
  }

  void search_stretch(const tandem_task& task, int row, int stretch, int stretches) const {
    const int position = task.step->positions[row];
    if (takes_all(position)) return;
    const int unit = std::max(kPanelKeys, layer_.block_keys);
    const auto boundary = [&](int64_t index) {
      return std::min(
          keys_at(position),
          static_cast<int>(ceil_div(keys_at(position), unit) * index / stretches) * unit);
    };
    TopList lists[kIndexQueries];
    search(task, sequence_of(*task.step, row), {row, row + 1},
           {boundary(stretch), boundary(stretch + 1)}, lists);
    for (int list = 0; list < lists_; ++list) {
      int32_t* out = kept(task, row * stretches + stretch, list);
      const int size = *out++ = lists[list].size();
      std::copy_n(lists[list].items(), size, std::copy_n(lists[list].ranks(), size, out));
    }
  }

  void join_stretches(const tandem_task& task, int row, int stretches) const {
    if (takes_all(task.step->positions[row])) {
      write_all(*task.step, row);
      return;
    }
    for (int list = 0; list < lists_; ++list) {
      TopList best = new_list(task, 0);
      for (int stretch = 0; stretch < stretches; ++stretch) {
        const int32_t* ranks = kept(task, row * stretches + stretch, list);
        const int size = *ranks++;
        for (int at = 0; at < size; at += kBlock)
          best.offer(ranks + at, std::min(kBlock, size - at),
                     [&](int i) { return ranks[size + at + i]; });
      }
      best.settle();
      write(row, list, best);
    }
  }

  // Fills the rows' lists with the best among `keys`.
  void search(const tandem_task& task, int sequence, Range rows, Range keys, TopList* lists) const {
    const tandem_step& step = *task.step;
    auto& scores = *static_cast<IndexScores*>(task.scratch);
    const int count = rows.end - rows.begin;
    for (int query = 0; query < count * heads_; ++query) {
      const int row = rows.begin + query / heads_;
      scores.set_query(layer_, query, row_of(op_.inputs[0], row) + query % heads_ * layer_.dim);
      if (op_.inputs[1] != nullptr)
        scores.query_scales[query] *= row_of(op_.inputs[1], row)[query % heads_];
    }
    for (int list = 0; list < count * lists_; ++list) lists[list] = new_list(task, list);
    int32_t block_ranks[kIndexQueries];
    for (int first = keys.begin; first < keys.end; first += kPanelKeys) {
      scores.score(layer_, step, sequence, first, keys.end, count * heads_);
      for (int r = 0; r < count; ++r) {
        const int seen = keys_at(step.positions[rows.begin + r]);
        if (seen <= first) continue;
        if (layer_.block_keys == 0) {
          offer_keys(scores, r * heads_, first, seen, lists[r]);
          continue;
        }
        for (int query = r * heads_; query < (r + 1) * heads_; ++query)
          offer_block(scores, query, first, seen, block_ranks[query], lists[query]);
      }
    }
    for (int list = 0; list < count * lists_; ++list) lists[list].settle();
  }

  void offer_keys(const IndexScores& scores, int first_query, int first, int seen,
                  TopList& list) const {
    Floats sums[kBlockVectors] = {};
    for (int query = first_query; query < first_query + heads_; ++query) {
      const Floats weight = broadcast(scores.query_scales + query);
      unroll<kBlockVectors>([&](auto v) TANDEM_INLINED {
        sums[v] =
            fma(kLarger(load<Floats>(scores.dots[query] + v * kLanes), Floats{}), weight, sums[v]);
      });
    }
    int32_t ranks[kPanelKeys];
    for (int v = 0; v < kBlockVectors; ++v)
      store(ranks + v * kLanes, ranks_of(sums[v] * load<Floats>(scores.key_scales + v * kLanes)));
    list.offer(ranks, std::min(kPanelKeys, seen - first), [&](int i) { return first + i; });
  }

  // `rank` carries the block's best from panel to panel.
  void offer_block(const IndexScores& scores, int query, int first, int seen, int32_t& rank,
                   TopList& list) const {
    Ints best = splat(first % layer_.block_keys == 0 ? kLowestRank : rank);
    for (int at = 0; at < kPanelKeys; at += kLanes) {
      const Ints keys = by_lane<Ints>([](int lane) { return lane; }) + (first + at);
      const Ints ranks =
          ranks_of(load<Floats>(scores.dots[query] + at) * load<Floats>(scores.key_scales + at));
      best = keys < seen ? kLarger(best, ranks) : best;
    }
    // Even a NaN must not take the place of the row's own block.
    rank = std::min(across_lanes(best, kLarger)[0], kHighestRank - 1);
    const int end = first + kPanelKeys;
    if (end < seen && end % layer_.block_keys != 0) return;
    const int block = first / layer_.block_keys;
    if ((seen - 1) / layer_.block_keys - block < layer_.local_blocks) rank = kHighestRank;
    list.offer(&rank, 1, [&](int /*i*/) { return block; });
  }

  void write(int row, int list, const TopList& best) const {
    float* out = row_of(*op_.outputs[0], row);
    std::copy_n(best.items(), wanted_, out + list * wanted_);
    std::fill(out + lists_ * wanted_, out + padded(lists_ * wanted_), 0.0F);
  }

  void write_all(const tandem_step& step, int row) const {
    float* out = row_of(*op_.outputs[0], row);
    const int64_t count = ceil_div(keys_at(step.positions[row]), std::max(1, layer_.block_keys));
    std::fill_n(out, padded(lists_ * wanted_), 0.0F);
    for (int list = 0; list < lists_; ++list)
      std::iota(out + list * wanted_, out + list * wanted_ + count, 0);
  }

  const tandem_index_layer& layer_;
  int heads_;
  int lists_;   // For each row.
  int wanted_;  // In each list.
  int most_rows_;
};

}  // namespace
}  // namespace sparse

Kernel* prepare_index_select(const tandem_op& op) {
  const tandem_index_layer& layer = sparse::index_layer_of(op);
  const bool offered = sparse::offers(layer) && op.outputs[0]->type == TANDEM_F32 &&
                       width(*op.inputs[0]) <= int64_t{sparse::kIndexQueries} * layer.dim;
  return offered ? new (std::nothrow) sparse::IndexSelect(op) : nullptr;
}

}  // namespace tandem::cpu
