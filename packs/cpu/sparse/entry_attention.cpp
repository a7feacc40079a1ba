// TANDEM_OP_ENTRY_ATTENTION: divides a batch's attention into tasks.
//
// A task takes heads that read the same entries, of one token or of a few that see everything
// before them. When that leaves too few tasks for the threads, as in decoding, each span becomes a
// task of its own and a second phase merges them. The order of merging is the same, and so are the
// bits.

#include <new>

#include "entry_span.h"
#include "row_math.h"

namespace tandem::cpu {
namespace sparse {
namespace {

class EntryAttention final : public Kernel {
 public:
  explicit EntryAttention(const tandem_op& op)
      : Kernel(op),
        layer_(entry_layer_of(op)),
        group_(static_cast<int>(width(*op.inputs[0]) / layer_.key_dim / layer_.heads)),
        heads_(heads_of(op, group_ * layer_.heads)),
        kv_heads_((op.first_head + heads_ - 1) / group_ + 1 - op.first_head / group_),
        stride_(partial_floats(layer_.value_dim)) {}

  void describe(tandem_kernel& kernel) const override {
    kernel.phases = 2;
    kernel.scratch_bytes = sizeof(EntrySpan) + 2 * kEntryQueries * stride_ * sizeof(float);
    kernel.workspace_bytes = kMostPartials * stride_ * sizeof(float);
  }

  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int phase) const override {
    if (step.rows == 0) return 0;
    const Division division = divide(step);
    if (phase == 1) return division.spans > 0 ? int64_t{step.rows} * heads_ : 0;
    return ceil_div(step.rows, division.rows) * kv_heads_ * division.parts *
           std::max(1, division.spans);
  }

  void run(const tandem_task& task) const override {
    const tandem_step& step = *task.step;
    const Division division = divide(step);
    int64_t index = task.index;
    const auto next_digit = [&](int base) {
      return static_cast<int>(std::exchange(index, index / base) % base);
    };
    if (task.phase == 1) {
      const int head = op_.first_head + next_digit(heads_);
      merge_spans(task, division, static_cast<int>(index), head);
      return;
    }
    const int span = next_digit(std::max(1, division.spans));
    const int part = next_digit(division.parts);
    const int kv_head = op_.first_head / group_ + next_digit(kv_heads_);
    Range heads = Range{kv_head * group_, (kv_head + 1) * group_}.within(
        {op_.first_head, op_.first_head + heads_});
    heads.begin += part * division.heads;
    heads.end = std::min(heads.end, heads.begin + division.heads);
    if (heads.empty()) return;
    const int first = static_cast<int>(index) * division.rows;
    for_each_sequence(step, first, std::min(step.rows, first + division.rows),
                      [&](int sequence, int begin, int end) {
                        const Work work{sequence, {begin, end}, heads};
                        if (division.spans == 0) {
                          attend_whole(task, work);
                        } else if (span * kSpanPositions < seen_by(step, begin)) {
                          attend(step, load_queries(task, work), work, span,
                                 stored(task, division, begin, span, heads.begin));
                        }
                      });
  }

 private:
  static constexpr int64_t kMostPartials = 32768;
  static constexpr int kTasksForAThread = 4;

  // What one task of the first phase takes.
  struct Division {
    int rows;
    int heads;
    int parts;  // The tasks that share the heads of one KV head.
    int spans;  // If above 0, a task takes one span, and no row has more than this many.
  };

  // Its query q is head q % heads of row q / heads.
  struct Work {
    int sequence;
    Range rows;
    Range heads;

    [[nodiscard]] int width() const { return heads.end - heads.begin; }
    [[nodiscard]] int queries() const { return (rows.end - rows.begin) * width(); }
    [[nodiscard]] int row(int query) const { return rows.begin + query / width(); }
    [[nodiscard]] int head(int query) const { return heads.begin + query % width(); }
  };

  // Returns how many of the positions up to this one it sees.
  [[nodiscard]] int seen_at(int position) const {
    if (op_.inputs[2] == nullptr) return position + ((op_.flags & TANDEM_SKIP_FIRST) != 0 ? 0 : 1);
    const int64_t runs_left_out = (position + 1) / op_.window - width(*op_.inputs[2]);
    return position + 1 - static_cast<int>(std::max<int64_t>(0, runs_left_out)) * op_.window;
  }

  [[nodiscard]] int seen_by(const tandem_step& step, int row) const {
    return seen_at(step.positions[row]);
  }

  [[nodiscard]] Division divide(const tandem_step& step) const {
    const int sharing = std::min(group_, heads_);
    auto parts = static_cast<int>(ceil_div(sharing, kEntryQueries));
    const int wanted = step.threads > 1 ? kTasksForAThread * step.threads : 1;
    const int tasks = step.rows * kv_heads_ * parts;
    int spans = 0;
    if (tasks < wanted) {
      for (int row = 0; row < step.rows; ++row)
        spans = std::max(spans, static_cast<int>(ceil_div(seen_by(step, row), kSpanPositions)));
      if (int64_t{step.rows} * heads_ * spans > kMostPartials) spans = 0;
      // Fewer heads read the entries more often, so they are the last resort.
      const auto more = static_cast<int>(ceil_div(step.threads, tasks * std::max(1, spans)));
      parts = std::min(parts * more, static_cast<int>(ceil_div(sharing, 4)));
      if (spans == 1) spans = 0;
    }
    const auto heads = static_cast<int>(ceil_div(sharing, parts));
    const bool joins_rows = op_.inputs[2] == nullptr && layer_.type == TANDEM_ROTATED_Q8;
    return {joins_rows ? std::clamp(tasks / wanted, 1, kEntryQueries / heads) : 1, heads, parts,
            spans};
  }

  // The workspace holds partials as [row][span][head].
  [[nodiscard]] Strided<float> stored(const tandem_task& task, const Division& division, int row,
                                      int span, int head) const {
    return Strided<float>{static_cast<float*>(task.workspace), stride_}.from(
        (int64_t{row} * division.spans + span) * heads_ + head - op_.first_head);
  }

  [[nodiscard]] Strided<float> totals_of(const tandem_task& task) const {
    return {reinterpret_cast<float*>(static_cast<EntrySpan*>(task.scratch) + 1), stride_};
  }

  [[nodiscard]] EntrySpan& load_queries(const tandem_task& task, const Work& work) const {
    EntrySpan& span = *static_cast<EntrySpan*>(task.scratch);
    span.start(layer_, op_.inputs[1] != nullptr);
    for (int query = 0; query < work.queries(); ++query) {
      const float* for_values = row_of(op_.inputs[1], work.row(query));
      if (for_values != nullptr) for_values += work.head(query) * layer_.value_dim;
      span.set_query(query,
                     row_of(op_.inputs[0], work.row(query)) + work.head(query) * layer_.key_dim,
                     for_values, op_.scale);
    }
    return span;
  }

  void attend(const tandem_step& step, EntrySpan& span, const Work& work, int index,
              Strided<float> partials) const {
    const int first = index * kSpanPositions;
    const auto seen_here = [&](int row) {
      return std::clamp(seen_by(step, row) - first, 0, kSpanPositions);
    };
    const int last_row = work.rows.end - 1;
    const int count = seen_here(last_row);
    const int left_out = step.positions[last_row] + 1 - seen_by(step, last_row);
    const float* chosen = row_of(op_.inputs[2], last_row);
    const int32_t* pages = step.page_tables[work.sequence];
    const int kv_head = work.heads.begin / group_;
    for (int i = 0; i < count; ++i) {
      int position = first + i;
      if (chosen == nullptr) {
        position += left_out;
      } else if (left_out > 0) {
        const int run = position / op_.window;
        position += run < width(*op_.inputs[2]) ? (static_cast<int>(chosen[run]) - run) * op_.window
                                                : left_out;
      }
      span.entries[i] = entry_at(layer_, step, pages[position / kPagePositions], kv_head, position);
    }
    int seen[kEntryQueries];
    for (int query = 0; query < work.queries(); ++query) seen[query] = seen_here(work.row(query));
    span.attend(count, work.queries(), seen, partials);
  }

  void attend_whole(const tandem_task& task, const Work& work) const {
    const tandem_step& step = *task.step;
    EntrySpan& span = load_queries(task, work);
    const Strided<float> totals = totals_of(task);
    const Strided<float> partials = totals.from(work.queries());
    for (int query = 0; query < work.queries(); ++query)
      clear_partial(totals.row(query), layer_.value_dim);
    for (int index = 0; index * kSpanPositions < seen_by(step, work.rows.end - 1); ++index) {
      attend(step, span, work, index, partials);
      for (int query = 0; query < work.queries(); ++query)
        merge_partial(totals.row(query), partials.row(query), layer_.value_dim);
    }
    for (int query = 0; query < work.queries(); ++query)
      write_head(step, work.row(query), work.head(query), totals.row(query));
  }

  void merge_spans(const tandem_task& task, const Division& division, int row, int head) const {
    float* total = totals_of(task).data;
    clear_partial(total, layer_.value_dim);
    for (int span = 0; span * kSpanPositions < seen_by(*task.step, row); ++span)
      merge_partial(total, stored(task, division, row, span, head).data, layer_.value_dim);
    write_head(*task.step, row, head, total);
  }

  void write_head(const tandem_step& step, int row, int head, float* total) const {
    finish_partial(total, layer_.value_dim, layer_.type == TANDEM_ROTATED_Q8);
    store_head(*op_.outputs[0], row, step.rows, head, layer_.value_dim, total);
    if (head == op_.first_head && op_.inputs[2] != nullptr)
      count_skipped_keys(step, step.positions[row] + 1 - seen_by(step, row));
  }

  const tandem_entry_layer& layer_;
  int group_;     // Query heads for each KV head.
  int heads_;     // The query heads that this op works on.
  int kv_heads_;  // The KV heads that those read.
  int64_t stride_;
};

}  // namespace
}  // namespace sparse

Kernel* prepare_entry_attention(const tandem_op& op) {
  const tandem_entry_layer& layer = sparse::entry_layer_of(op);
  if (op.inputs[2] != nullptr && (op.flags & TANDEM_SKIP_FIRST) != 0) return nullptr;
  if (!sparse::offers(layer) || !takes_heads(*op.outputs[0], layer.value_dim)) return nullptr;
  return new (std::nothrow) sparse::EntryAttention(op);
}

}  // namespace tandem::cpu
