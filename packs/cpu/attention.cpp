// TANDEM_OP_ATTENTION: divides a batch's attention into tasks.
//
// A task takes a few tokens of one sequence and all the query heads of one KV head, so that each
// key and value is read from memory once. Usually a task goes through every span and merges as it
// goes. When that leaves too few tasks for the threads, as in decoding, each span becomes a task of
// its own and a second phase merges them. The order of merging is the same, and so are the bits.
//
// Under TANDEM_MASK_CHOSEN a task takes one token, which attends to its chosen blocks as if they
// were the whole sequence.

#include <new>
#include <numeric>

#include "attention_span.h"
#include "row_math.h"

namespace tandem::cpu {
namespace {

constexpr int kTaskQueries = 48;
constexpr int kTasksPerThread = 8;
constexpr int64_t kWorkspacePartials = 16384;

// How one sequence of the batch is divided into tasks.
struct Share {
  int sequence = 0;
  Range rows{};
  int block_tokens = 0;
  int blocks = 0;
  Range spans{};  // Set only if the share may be split.
  bool split = false;
  int64_t first_partial = 0;  // Index into the workspace's partials: [KV head][span][query].
};

// A task's queries: row q is head q % group of token q / group.
struct Queries {
  Range rows;
  int kv_head;
  int count;
};

class Attention final : public Kernel {
 public:
  explicit Attention(const tandem_op& op)
      : Kernel(op),
        heads_(static_cast<int>(width(*op.inputs[0]) / op.head_dim)),
        group_(heads_ / op.kv->heads),
        kv_heads_(heads_of(op, op.kv->heads)),
        chosen_blocks_(
            op.inputs[2] == nullptr ? 0 : static_cast<int>(width(*op.inputs[2]) / op.kv->heads)),
        block_tokens_(chosen_blocks_ > 0 ? 1 : std::max(1, kTaskQueries / group_)),
        stride_(partial_floats(op.head_dim)),
        rotated_(op.kv->type == TANDEM_ROTATED_Q8) {}

  void describe(tandem_kernel& kernel) const override {
    kernel.phases = 2;
    kernel.scratch_bytes =
        most_queries() * ((kQueryStride + stride_) * sizeof(float) + sizeof(Range)) +
        kSpanQueries * (stride_ + kScoreStride) * sizeof(float);
    kernel.workspace_bytes = kWorkspacePartials * stride_ * sizeof(float);
  }

  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int phase) const override {
    return kv_heads_ * tasks_per_head(step, phase);
  }

  // Tasks are numbered by KV head first. So each thread gets a similar mix of sequences, and finds
  // the pages that they share in its own cache.
  void run(const tandem_task& task) const override {
    const int64_t all = tasks_per_head(*task.step, task.phase);
    int64_t index = task.index % all;
    for_each_share(*task.step, [&](const Share& share) {
      const int per_head = tasks_per_head(share, task.phase);
      if (index >= per_head) {
        index -= per_head;
        return true;
      }
      run_part(task, share, op_.first_head + static_cast<int>(task.index / all),
               static_cast<int>(index));
      return false;
    });
  }

 private:
  struct Scratch {
    QueryRows queries;
    Strided<float> totals;
    Strided<float> partials;
    ScoreRows scores;
    Range* visible;
  };

  [[nodiscard]] int most_queries() const { return block_tokens_ * group_; }

  [[nodiscard]] Scratch carve(void* memory) const {
    const QueryRows queries{static_cast<float*>(memory), {}};
    const Strided<float> totals{queries.row(most_queries()), stride_};
    const Strided<float> partials = totals.from(most_queries());
    const ScoreRows scores{partials.row(kSpanQueries), {}};
    return {queries, totals, partials, scores, reinterpret_cast<Range*>(scores.row(kSpanQueries))};
  }

  [[nodiscard]] Range visible(const tandem_step& step, int row) const {
    Range seen{0, step.positions[row] + 1};
    if (op_.mask == TANDEM_MASK_CHOSEN) {
      seen.end -= std::max(0, step.positions[row] / op_.window + 1 - chosen_blocks_) * op_.window;
    } else if (op_.mask == TANDEM_MASK_PREFIX) {
      seen.end = op_.window;
    } else if (op_.mask == TANDEM_MASK_SEGMENT) {
      seen = {step.segments[2 * row], step.segments[2 * row + 1]};
    } else if (op_.mask == TANDEM_MASK_WINDOW) {
      seen.begin = seen.end - op_.window;
    } else if (op_.mask != TANDEM_MASK_CAUSAL) {
      const int32_t* next = step.first_rows + sequence_of(step, row) + 1;
      if (op_.window > 0) seen.begin = step.positions[*(next - 1)] - op_.window;
      if (op_.mask == TANDEM_MASK_BLOCK) seen.end = step.positions[*next - 1] + 1;
    }
    if ((op_.flags & TANDEM_SEES_AHEAD) != 0) seen.end = step.segments[2 * row + 1];
    if ((op_.flags & TANDEM_FROM_SEGMENT) != 0)
      seen.begin = std::max(seen.begin, step.segments[2 * row]);
    seen.begin = std::max(seen.begin, (op_.flags & TANDEM_SKIP_FIRST) != 0 ? 1 : 0);
    return seen;
  }

  [[nodiscard]] PageTable pages_of(const tandem_step& step, int sequence, int row,
                                   int kv_head) const {
    const PageTable all(*op_.kv, step, sequence);
    if (chosen_blocks_ == 0) return all;
    return all.of_blocks(row_of(op_.inputs[2], row) + kv_head * chosen_blocks_,
                         op_.window / kPagePositions);
  }

  [[nodiscard]] Range spans_of(const tandem_step& step, Range rows) const {
    return {visible(step, rows.begin).begin / kSpanPositions,
            static_cast<int>(ceil_div(visible(step, rows.end - 1).end, kSpanPositions))};
  }

  // Stops when `visit` returns false.
  template <class Visit>
  void for_each_share(const tandem_step& step, const Visit& visit) const {
    const int wanted = step.threads > 1 ? kTasksPerThread * step.threads : 0;
    const bool few_tasks = step.sequences * kv_heads_ < wanted;
    Share share;
    // Smaller blocks read the cache more often, but leave fewer threads idle at the end.
    const int fewest_tokens =
        std::min(block_tokens_, kSpanQueries / std::gcd(kSpanQueries, group_));
    share.block_tokens =
        step.rows * kv_heads_ < wanted * block_tokens_ ? fewest_tokens : block_tokens_;
    for (; share.sequence < step.sequences; ++share.sequence) {
      share.rows = {step.first_rows[share.sequence], step.first_rows[share.sequence + 1]};
      const int tokens = share.rows.end - share.rows.begin;
      share.blocks = (tokens - 1) / share.block_tokens + 1;
      // Every task walks these shares, so a large batch skips the spans.
      share.spans = few_tasks && tokens <= block_tokens_ ? spans_of(step, share.rows) : Range{};
      const int spans = share.spans.end - share.spans.begin;
      const int64_t partials = int64_t{tokens} * heads_ * spans;
      share.split = spans > 1 && share.first_partial + partials <= kWorkspacePartials;
      if (!visit(share)) return;
      if (share.split) share.first_partial += partials;
    }
  }

  static int tasks_per_head(const Share& share, int phase) {
    if (phase == 1) return share.split ? 1 : 0;
    return share.split ? share.spans.end - share.spans.begin : share.blocks;
  }

  [[nodiscard]] int64_t tasks_per_head(const tandem_step& step, int phase) const {
    int64_t count = 0;
    for_each_share(step, [&](const Share& share) {
      count += tasks_per_head(share, phase);
      return true;
    });
    return count;
  }

  // Returns the span that this thread is likely to read after `span`.
  [[nodiscard]] SpanHeads span_after(const tandem_step& step, const Share& share, Range rows,
                                     int kv_head, int span) const {
    int sequence = share.sequence;
    if (++span == spans_of(step, rows).end) {
      if (rows.begin > share.rows.begin) {
        rows = {rows.begin - share.block_tokens, rows.begin};
      } else {
        sequence = (sequence + 1) % step.sequences;
        if (sequence == 0) kv_head = op_.first_head + (kv_head - op_.first_head + 1) % kv_heads_;
        rows = {step.first_rows[sequence], step.first_rows[sequence + 1]};
        if (chosen_blocks_ > 0) rows.begin = rows.end - 1;
      }
      span = spans_of(step, rows).begin;
    }
    const Range seen =
        Range{visible(step, rows.begin).begin, visible(step, rows.end - 1).end}.within(
            {span * kSpanPositions, (span + 1) * kSpanPositions});
    const PageTable table = pages_of(step, sequence, rows.begin, kv_head);
    SpanHeads heads;
    for (int page = seen.begin / kPagePositions; page * kPagePositions < seen.end; ++page)
      heads.starts[heads.count++] = cpu::kv_head(*op_.kv, step, table[page], kv_head);
    return heads;
  }

  void run_part(const tandem_task& task, const Share& share, int kv_head, int part) const {
    const tandem_step& step = *task.step;
    const Scratch scratch = carve(task.scratch);
    Range rows = share.rows;
    if (!share.split) {
      // Later tokens cost more, so they start first.
      rows.begin += (share.blocks - 1 - part) * share.block_tokens;
      rows.end = std::min(rows.end, rows.begin + share.block_tokens);
    }
    const Queries queries{rows, kv_head, (rows.end - rows.begin) * group_};
    const Range spans = spans_of(step, rows);
    const auto stored = [&](int span) {
      const int64_t slot = int64_t{kv_head} * (spans.end - spans.begin) + span - spans.begin;
      return Strided<float>{static_cast<float*>(task.workspace), stride_}.from(
          share.first_partial + slot * queries.count);
    };
    const auto attend = [&](int span, Range group, Strided<float> partials) {
      (rotated_ ? attend_rotated_span : attend_span)(
          {*op_.kv, step, pages_of(step, share.sequence, rows.begin, kv_head), kv_head, span,
           group.end - group.begin, scratch.queries.from(group.begin),
           scratch.visible + group.begin, scratch.scores, partials,
           span_after(step, share, rows, kv_head, span), op_.cap});
      return partials;
    };
    const auto for_each_group = [&](const auto& visit) {
      const int most = rotated_ ? kSpanQueries : kFloatSpanQueries;
      for (int q = 0; q < queries.count; q += most)
        visit(Range{q, std::min(queries.count, q + most)});
    };

    if (task.phase == 0) load_queries(step, queries, scratch);
    if (task.phase == 0 && share.split) {
      const int span = spans.begin + part;
      for_each_group([&](Range group) { attend(span, group, stored(span).from(group.begin)); });
      return;
    }
    if (chosen_blocks_ > 0 && kv_head == op_.first_head)
      count_skipped_keys(step, step.positions[rows.begin] + 1 - visible(step, rows.begin).end);
    for (int q = 0; q < queries.count; ++q) {
      start_total(kv_head * group_ + q % group_, scratch.totals.row(q));
    }
    for (int span = spans.begin; span < spans.end; ++span) {
      for_each_group([&](Range group) {
        const Strided<float> partials =
            share.split ? stored(span).from(group.begin) : attend(span, group, scratch.partials);
        for (int q = group.begin; q < group.end; ++q) {
          merge_partial(scratch.totals.row(q), partials.row(q - group.begin), op_.head_dim);
        }
      });
    }
    for (int q = 0; q < queries.count; ++q) {
      write_head(step, rows.begin + q / group_, kv_head * group_ + q % group_,
                 scratch.totals.row(q));
    }
  }

  void load_queries(const tandem_step& step, const Queries& queries, const Scratch& scratch) const {
    for (int q = 0; q < queries.count; ++q) {
      const int row = queries.rows.begin + q / group_;
      float* query = scratch.queries.row(q);
      load_head(op_, row, queries.kv_head * group_ + q % group_, query);
      if (const float* divisors = row_of(op_.vectors[2])) {
        divisors += queries.kv_head * op_.head_dim;
        for (int i = 0; i < op_.head_dim; ++i) query[i] *= divisors[i];
      }
      if (rotated_) {
        round_query(query, op_.head_dim, op_.scale);
      } else {
        for (int at = 0; at < op_.head_dim; at += kLanes)
          store(query + at, load<Floats>(query + at) * op_.scale);
      }
      scratch.visible[q] = visible(step, row);
    }
  }

  void start_total(int head, float* total) const {
    clear_partial(total, op_.head_dim);
    if (op_.vectors[1] == nullptr) return;
    total[padded(op_.head_dim) + kMaxAt] = row_of(op_.vectors[1])[head];
    total[padded(op_.head_dim) + kSumAt] = 1;
  }

  void write_head(const tandem_step& step, int row, int head, float* total) const {
    finish_partial(total, op_.head_dim, rotated_);
    store_head(*op_.outputs[0], row, step.rows, head, op_.head_dim, total);
  }

  int heads_;
  int group_;     // Query heads for each KV head.
  int kv_heads_;  // Those that this op works on.
  int chosen_blocks_;
  int block_tokens_;
  int64_t stride_;
  bool rotated_;
};

}  // namespace

Kernel* prepare_attention(const tandem_op& op) {
  // A page's anchor is its first key, so that key must exist.
  const bool lacks_anchor = op.kv->type == TANDEM_ROTATED_Q8 && (op.flags & TANDEM_SKIP_FIRST) != 0;
  const bool splits_pages = op.mask == TANDEM_MASK_CHOSEN && op.window % kPagePositions != 0;
  if (!offers(*op.kv) || lacks_anchor || splits_pages ||
      !takes_heads(*op.outputs[0], op.head_dim)) {
    return nullptr;
  }
  return new (std::nothrow) Attention(op);
}

}  // namespace tandem::cpu
