#pragma once

// Attention of some queries over one span of one KV head, and the merging of spans.

#include "kv_pages.h"

namespace tandem::cpu {

inline constexpr int kSpanPositions = TANDEM_SPAN_PAGES * kPagePositions;

// The half-open range of positions [begin, end).
struct Range {
  int begin;
  int end;

  [[nodiscard]] bool empty() const { return begin >= end; }
  [[nodiscard]] Range within(Range outer) const {
    return {std::max(begin, outer.begin), std::min(end, outer.end)};
  }
};

// A query's partial result is a row of floats: the weighted sum of values (padded head_dim), then
// the largest score and the sum of weights. Padding fills the rest of a cache line.
inline constexpr int kMaxAt = 0;
inline constexpr int kSumAt = 1;
constexpr int64_t partial_floats(int head_dim) { return padded(head_dim) + 16; }

void clear_partial(float* partial, int head_dim);

// Turns the scores in `seen` into softmax weights, and records their maximum and sum.
void weigh_scores(float* scores, Range seen, float cap, float* statistics);

// Folds the next span's partial into `total`. A span that the query does not see changes nothing.
void merge_partial(float* total, const float* next, int head_dim);

// Turns the total of all spans into the query's result.
void finish_partial(float* total, int head_dim, bool rotated);

// This many queries go through a span together. Their scores stay in the L1 cache.
inline constexpr int kFloatSpanQueries = 12;
inline constexpr int kSpanQueries = 16;

// The strides are not powers of two, so that rows fall in different cache sets.
inline constexpr int kQueryStride = kMaxHeadDim + 16;
inline constexpr int kScoreStride = kSpanPositions + 16;
using QueryRows = Strided<float, Constant<kQueryStride>>;
using ScoreRows = Strided<float, Constant<kScoreStride>>;

// Where one KV head lies in some pages of a span.
struct SpanHeads {
  const std::byte* starts[TANDEM_SPAN_PAGES];
  int count = 0;
};

struct SpanWork {
  const tandem_kv_layer& kv;
  const tandem_step& step;
  PageTable page_table;
  int kv_head;
  int span;
  int rows;  // Up to kSpanQueries.
  QueryRows queries;
  const Range* visible;  // The positions that each query sees. Both ends ascend by row.
  ScoreRows scores;      // Scratch.
  Strided<float> partials;
  const SpanHeads& next;  // What to prefetch for after this span. It has at least one page.
  float cap;              // The soft cap of scores, or 0.

  // Returns the positions that a query sees, counted from the start of one of the span's pages.
  [[nodiscard]] Range seen(int row, int page) const {
    const int origin = span * kSpanPositions + page * kPagePositions;
    return {visible[row].begin - origin, visible[row].end - origin};
  }

  // Returns the span's pages that any query sees.
  [[nodiscard]] Range pages() const {
    const Range all = Range{seen(0, 0).begin, seen(rows - 1, 0).end}.within({0, kSpanPositions});
    return {all.begin / kPagePositions, static_cast<int>(ceil_div(all.end, kPagePositions))};
  }

  // Returns the queries that see any position of a page.
  [[nodiscard]] Range rows_seeing(int page) const {
    Range seeing{0, rows};
    while (!seeing.empty() && seen(seeing.begin, page).end <= 0) ++seeing.begin;
    while (!seeing.empty() && seen(seeing.end - 1, page).begin >= kPagePositions) --seeing.end;
    return seeing;
  }

  [[nodiscard]] int page_id(int page) const { return page_table[span * TANDEM_SPAN_PAGES + page]; }
};

// Overwrites each row's partial with that of this span alone.
void attend_span(const SpanWork& work);

// These two serve TANDEM_ROTATED_Q8, whose partials are rotated too. The first turns a row of
// QueryRows into the form that the second reads.
void round_query(float* query, int head_dim, float scale);
void attend_rotated_span(const SpanWork& work);

}  // namespace tandem::cpu
