// TANDEM_OP_ATTENTION over KV pages.
//
// A query is one head of one row. A thread block takes neighbouring queries of one KV head, so that
// each page is read from memory once, and each warp keeps the running softmax of some of those
// queries. With few rows that would leave the device idle, so the pages are divided among kSplits
// blocks, and a second kernel merges their results.

#include "slab.h"

namespace tandem::cuda {
namespace {

constexpr int kSplits = 32;
constexpr int kQueryWarps = kSlabThreads / kWarp;

struct Masking {
  [[nodiscard]] __device__ Range seen_by(const StepRow& row) const {
    Range seen{0, mask == TANDEM_MASK_BLOCK ? row.end_position : row.position + 1};
    if (mask == TANDEM_MASK_WINDOW) {
      seen.begin = seen.end - window;
    } else if (mask != TANDEM_MASK_CAUSAL && window > 0) {
      seen.begin = row.first_position - window;
    }
    seen.begin = max(seen.begin, lowest);
    return seen;
  }

  uint32_t mask;
  int window;
  int lowest;
};

// One split's result for one query: the weighted sum of values, the largest score, and the sum of
// weights. It is valid only if the split got one of the query's pages.
struct Partials {
  [[nodiscard]] __device__ float* of(int row, int head, int split) const {
    return data + ((int64_t{row} * heads + head) * splits + split) * (dims + 2);
  }

  float* data;
  int heads;
  int splits;
  int dims;  // The padded head size.
};

struct AttentionArgs {
  Heads queries;
  Cache cache;
  Masking masking;
  Partials partials;
  const Step* step;
  int group;
  float scale;
};

// One warp's queries, for heads of up to kStrips * 32 dimensions.
template <int kStrips, int kQueries>
class RunningSoftmax {
 public:
  struct alignas(16) Shared {
    float queries[kQueries][kStrips * kWarp];
    float weights[kQueries][kWarp];
  };

  // Takes the step's queries for one KV head, starting at `first`.
  __device__ RunningSoftmax(const AttentionArgs& job, const Step& step, int first, Shared& shared)
      : job_(job), shared_(shared), first_(first) {
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      largest_[q] = -INFINITY;
      tables_[q] = -1;
      if (row_of(q) >= step.rows) continue;
      const StepRow row = step.row[row_of(q)];
      tables_[q] = row.table;
      seen_[q] = job.masking.seen_by(row);
      const Head head(job.queries, row_of(q), head_of(q));
      for (int dim = lane_index(); dim < job.partials.dims; dim += kWarp) {
        shared.queries[q][dim] = head[dim] * job.scale;
      }
    }
  }

  // Every thread of the block must call this. `wanted` covers every position of the sequence that
  // any of them sees.
  __device__ void add_page(const Step& step, int table, int index, Range wanted, Slab& slab) {
    const int kv_head = static_cast<int>(blockIdx.y);
    const char* keys = job_.cache.tiles(step, table, index, kv_head, Side::keys);
    const char* values = job_.cache.tiles(step, table, index, kv_head, Side::values);
    const Range slots{wanted.begin - index * kWarp, wanted.end - index * kWarp};
    bool takes[kQueries];
#pragma unroll
    for (int q = 0; q < kQueries; ++q) takes[q] = tables_[q] == table && seen_[q].meets_page(index);

    float scores[kQueries] = {};
    for (int strip = 0; strip < job_.cache.strips; ++strip) {
      if (strip % kSlabStrips == 0) fill_slab(job_.cache, keys, strip, Side::keys, slots, slab);
      add_products(
          slab.values[strip % kSlabStrips], takes, [&](int q) -> float& { return scores[q]; },
          [&](int q) { return shared_.queries[q] + strip * kWarp; });
    }
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      if (takes[q]) weigh(q, scores[q], seen_[q].has(index * kWarp + lane_index()));
    }
    // The first slab's barriers also make the softmax weights visible to the other threads.
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      if (strip >= job_.cache.strips) continue;
      if (strip % kSlabStrips == 0) fill_slab(job_.cache, values, strip, Side::values, slots, slab);
      add_products(
          slab.values[strip % kSlabStrips], takes,
          [&](int q) -> float& { return totals_[q][strip]; },
          [&](int q) { return shared_.weights[q]; });
    }
  }

  __device__ void store(int split) const {
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      if (tables_[q] < 0) continue;
      float* partial = job_.partials.of(row_of(q), head_of(q), split);
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        if (strip < job_.cache.strips) partial[strip * kWarp + lane_index()] = totals_[q][strip];
      }
      const float sum = warp_sum(sums_[q]);
      if (lane_index() < 2)
        partial[job_.partials.dims + lane_index()] = lane_index() == 0 ? largest_[q] : sum;
    }
  }

 private:
  [[nodiscard]] __device__ int row_of(int q) const { return (first_ + q) / job_.group; }
  [[nodiscard]] __device__ int head_of(int q) const {
    return static_cast<int>(blockIdx.y) * job_.group + (first_ + q) % job_.group;
  }

  // sum(q) += the lane's column of the tile, times the 32 floats at factors(q).
  template <class Sum, class Factors>
  __device__ static void add_products(const float (&tile)[kWarp][kWarp],
                                      const bool (&takes)[kQueries], const Sum& sum,
                                      const Factors& factors) {
#pragma unroll 2
    for (int line = 0; line < kWarp; line += 4) {
      float column[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) column[i] = tile[line + i][lane_index()];
#pragma unroll
      for (int q = 0; q < kQueries; ++q) {
        if (!takes[q]) continue;
        const float4 four = *reinterpret_cast<const float4*>(factors(q) + line);
        sum(q) =
            fmaf(four.w, column[3],
                 fmaf(four.z, column[2], fmaf(four.y, column[1], fmaf(four.x, column[0], sum(q)))));
      }
    }
  }

  // Each lane has the score of one position.
  __device__ void weigh(int q, float score, bool is_seen) {
    const float largest = fmaxf(largest_[q], warp_max(is_seen ? score : -INFINITY));
    const float shrinking = expf(largest_[q] - largest);
    const float weight = is_seen ? expf(score - largest) : 0;
    largest_[q] = largest;
    sums_[q] = fmaf(sums_[q], shrinking, weight);
    shared_.weights[q][lane_index()] = weight;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) totals_[q][strip] *= shrinking;
  }

  const AttentionArgs& job_;
  Shared& shared_;
  int first_;
  int tables_[kQueries];  // -1 for a query beyond the step's last.
  Range seen_[kQueries] = {};
  float largest_[kQueries];
  float sums_[kQueries] = {};  // This lane's share of each sum.
  float totals_[kQueries][kStrips] = {};
};

template <int kStrips, int kWarpQueries>
TANDEM_KERNEL(kSlabThreads)
attend(TANDEM_ARGUMENTS(AttentionArgs) job) {
  using Softmax = RunningSoftmax<kStrips, kWarpQueries>;
  __shared__ typename Softmax::Shared shared[kQueryWarps];
  __shared__ Slab slab;

  const Step step = *job.step;
  const int first = static_cast<int>(blockIdx.x) * kQueryWarps * kWarpQueries;
  const int first_row = first / job.group;
  const int end_row = min(step.rows, (first + kQueryWarps * kWarpQueries - 1) / job.group + 1);
  const int split = static_cast<int>(blockIdx.z);
  const int splits = job.partials.splits;
  int longest = 0;
  for (int row = first_row; row < end_row; ++row)
    longest = max(longest, step.row[row].end_position);
  if (split * kWarp >= longest) return;

  Softmax softmax(job, step, first + warp_index() * kWarpQueries, shared[warp_index()]);
  for (int row = first_row; row < end_row;) {
    const StepRow lowest = step.row[row];
    row = min(end_row, row + lowest.end_position - lowest.position);
    const Range wanted{job.masking.seen_by(lowest).begin,
                       job.masking.seen_by(step.row[row - 1]).end};
    const int first_page = wanted.begin / kWarp;
    for (int page = first_page + (split - first_page % splits + splits) % splits;
         page * kWarp < wanted.end; page += splits) {
      softmax.add_page(step, lowest.table, page, wanted, slab);
    }
  }
  softmax.store(split);
}

struct MergedValue {
  __device__ float operator()(int row, int column) const {
    const int head = column / head_dim;
    const Range seen = masking.seen_by(step->row[row]);
    const int first = seen.begin / kWarp;
    const int end = min(first + partials.splits, (seen.end + kWarp - 1) / kWarp);
    float largest = sinks != nullptr ? sinks[head] : -INFINITY;
    float sum = sinks != nullptr ? 1 : 0;
    float total = 0;
#pragma unroll 4
    for (int page = first; page < end; ++page) {
      const float* partial = partials.of(row, head, page % partials.splits);
      const float own_largest = partial[partials.dims];
      const float both = fmaxf(largest, own_largest);
      const float shrinking = expf(largest - both);
      const float share = expf(own_largest - both);
      sum = fmaf(sum, shrinking, partial[partials.dims + 1] * share);
      total = fmaf(total, shrinking, partial[column % head_dim] * share);
      largest = both;
    }
    return total / sum;
  }

  Partials partials;
  Masking masking;
  const Step* step;
  const float* sinks;
  int head_dim;
};

class Attention final : public Kernel {
 public:
  explicit Attention(const tandem_op& op)
      : Kernel(op), heads_(width_of(*op.inputs[0]) / op.head_dim) {}

  [[nodiscard]] int64_t workspace_bytes() const override {
    const int64_t most = op_.inputs[0]->shape[0];
    return std::max(most, std::min<int64_t>(most, kFewRows) * kSplits) * heads_ *
           (padded(op_.head_dim) + 2) * int64_t{sizeof(float)};
  }

  void queue(const tandem_task& task) const override {
    const int count = task.step->rows;
    const AttentionArgs job{Heads(op_),
                            Cache(*op_.kv),
                            {op_.mask, op_.window, (op_.flags & TANDEM_SKIP_FIRST) != 0 ? 1 : 0},
                            {static_cast<float*>(task.workspace), heads_,
                             count <= kFewRows ? kSplits : 1, padded(op_.head_dim)},
                            Device::get().step().on_device(),
                            heads_ / op_.kv->heads,
                            op_.scale};
    // Queries of different sequences share no page, so decoding gives each a warp of its own.
    const bool prefills = count > kFewRows && count > 2 * task.step->sequences;
    constexpr int kMostStrips = kMaxHeadDim / kWarp;
    if (job.cache.strips <= kSlabStrips) {
      prefills ? start<kSlabStrips, 8>(job, count) : start<kSlabStrips, 1>(job, count);
    } else {
      prefills ? start<kMostStrips, 2>(job, count) : start<kMostStrips, 1>(job, count);
    }
    map_rows(
        op_, count, Rows(op_.outputs[0]),
        MergedValue{job.partials, job.masking, job.step, floats_of(op_.vectors[1]), op_.head_dim});
  }

 private:
  template <int kStrips, int kWarpQueries>
  void start(const AttentionArgs& job, int count) const {
    const dim3 grid(ceil_div(count * job.group, kQueryWarps * kWarpQueries), op_.kv->heads,
                    job.partials.splits);
    launch(attend<kStrips, kWarpQueries>, grid, kSlabThreads, job);
  }

  int heads_;
};

}  // namespace

KernelPtr prepare_attention(const tandem_op& op) { return std::make_unique<Attention>(op); }

}  // namespace tandem::cuda
