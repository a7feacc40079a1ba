// Attention over one span of TANDEM_ROTATED_Q8, with integer dot products on both sides of the
// softmax.
//
// Scores are in base 2. A value's scale joins its key's score as a logarithm, so the weights that
// multiply the values' codes are 2^(score + log - top), where `top` is the page's largest exponent.
// They are rounded to 7 bits. The anchor adds the same to each score of a page, and so only to the
// page's factor, which brings its sums to the span's common scale.

#include <numbers>

#include "attention_span.h"
#include "row_tiles.h"

namespace tandem::cpu {
namespace {

constexpr int kSpanPages = TANDEM_SPAN_PAGES;
constexpr int kStripSteps = kBlock / 4;
constexpr int kStepBytes = RotatedHead::kStepBytes;
constexpr int kAnchorVectors = ceil_div(kSpanPages, kLanes);
constexpr int kAnchorLanes = kAnchorVectors * kLanes;

// What round_query() leaves in a row of QueryRows.
struct [[gnu::may_alias]] IntQuery {
  int8_t q[kMaxHeadDim];
  float scale;
  int32_t correction;  // It takes away the offset of unsigned keys.
};

constexpr float kLargestWeight = 127;
constexpr float kLog2OfLargestWeight = 6.98868469F;

// Returns Factor * 2^exponent for an exponent <= 0, within 1e-4 of itself. NaN stays NaN. The
// exponent stops at -100, so that no product is subnormal, and slow.
template <float Factor>
TANDEM_INLINE Floats rough_exp2(Floats exponent) {
  exponent = kLarger(splat(-100.0F), exponent);
  const Floats shifted = exponent + (kRounder + 127);
  const Floats r = exponent - (shifted - (kRounder + 127));
  Floats series = fma(splat(0.0550089F * Factor), r, splat(0.242211F * Factor));
  series = fma(series, r, splat(0.693283F * Factor));
  series = fma(series, r, splat(Factor));
  return series * as<Floats>(as<Words>(shifted) << 23);
}

// A tile of few rows is bound by memory, and takes whole steps so that it reads in order.
template <int Rows>
constexpr int kStepVectors =
    Rows * kBlockVectors <= kPanelRows * kIntVectors ? kBlockVectors : kIntVectors;

// Prefetches what lies `ahead` of these vectors.
template <int Vectors>
TANDEM_INLINE void fetch_vectors(const std::byte* vectors, int64_t ahead) {
  for (int at = 0; at < Vectors * kLanes * 4; at += kCacheLine) prefetch(vectors, ahead + at);
}

class RotatedSpan {
 public:
  explicit RotatedSpan(const SpanWork& work)
      : work_(work), dims_(static_cast<int>(padded(work.kv.head_dim))), pages_(work.pages()) {
    for (int page = pages_.begin; page < pages_.end; ++page) {
      heads_[page] = {kv_head(work.kv, work.step, work.page_id(page), work.kv_head), dims_};
      rows_[page] = work.rows_seeing(page);
    }
  }

  void attend() {
    for (int row = 0; row < work_.rows; ++row) {
      clear_partial(work_.partials.row(row), work_.kv.head_dim);
      std::fill_n(factors_[row], kAnchorLanes, -kInfinity);
    }
    for (int page = pages_.begin; page < pages_.end; ++page) weigh_page(page);
    if (!pages_.empty()) find_factors();
    for (int page = pages_.begin; page < pages_.end; ++page) add_values(page);
  }

 private:
  [[nodiscard]] const IntQuery& query(int row) const {
    return *reinterpret_cast<const IntQuery*>(work_.queries.row(row));
  }

  void fetch_scales(const std::byte* head) const {
    const int64_t bytes = heads_[pages_.begin].keys() - heads_[pages_.begin].start;
    for (int64_t at = 0; at < bytes; at += kCacheLine) prefetch(head, at);
  }

  // Leaves in dots_ the products of some queries with `Lanes` keys.
  template <int Lanes>
  void score(const std::byte* keys, int64_t ahead, Range rows) {
    for_each_row_tile(rows.begin, rows.end, [&](auto height, int row) TANDEM_INLINED {
      constexpr int kRows = decltype(height)::value;
      constexpr int kVectors = std::min(kStepVectors<kRows>, Lanes / kLanes);
#pragma GCC unroll 1
      for (int lane = 0; lane < Lanes; lane += kVectors * kLanes) {
        Dot<7, kStripSteps> dots[kRows][kVectors] = {};
        for_each_sum<kRows, kVectors>([&](int r, int v) TANDEM_INLINED {
          dots[r][v].total = splat(query(row + r).correction);
        });
        const std::byte* codes = keys + 4 * lane;
        const int8_t* q = query(row).q;
#pragma GCC unroll 1
        for (int at = 0; at < dims_; at += kBlock, q += kBlock, codes += kBlock * Lanes) {
          unroll<kStripSteps>([&](auto step) TANDEM_INLINED {
            const std::byte* here = codes + step * 4 * Lanes;
            if constexpr (Lanes == kPagePositions) fetch_vectors<kVectors>(here, ahead);
            for_each_sum<kRows, kVectors>([&](int r, int v) TANDEM_INLINED {
              dots[r][v].template add<decltype(step)::value>(
                  load<Words>(here + v * sizeof(Words)) ^ (kSignedCodes<7> ? kByteOffsets : 0),
                  q + r * kQueryStride * sizeof(float));
            });
          });
        }
        for_each_sum<kRows, kVectors>([&](int r, int v) TANDEM_INLINED {
          store(dots_[row + r] + lane + v * kLanes, dots[r][v].total);
        });
      }
    });
  }

  // Finds the weights of a page's positions, and leaves each query's `top` in factors_.
  void weigh_page(int page) {
    const RotatedHead& head = heads_[page];
    const bool is_last = page + 1 == pages_.end;
    if (!is_last) fetch_scales(heads_[page + 1].start);
    const std::byte* next = is_last ? heads_[pages_.begin].values() : heads_[page + 1].keys();
    const Range rows = rows_[page];
    score<kPagePositions>(head.keys(), next - head.keys(), rows);
    if (rows.empty()) return;
    const bool all_seen = work_.seen(rows.end - 1, page).begin <= 0 &&
                          work_.seen(rows.begin, page).end >= kPagePositions;
    if (all_seen) {
      weigh_rows<false>(page);
    } else {
      weigh_rows<true>(page);
    }
  }

  // Masked positions may hold anything, so what comes from them is replaced, and never multiplied.
  template <bool Masked>
  void weigh_rows(int page) {
    const tandem_rotated_scales& scales = heads_[page].scales();
    const auto or_else = [&](int row, int v, Floats values, float masked) TANDEM_INLINED {
      if constexpr (!Masked) return values;
      const Range seen = work_.seen(row, page);
      const Ints slots = by_lane<Ints>([](int lane) { return lane; }) + v * kLanes;
      return (slots >= seen.begin) & (slots < seen.end) ? values : splat(masked);
    };
    // Two short loops let the processor overlap more rows than one long loop would.
    for (int row = rows_[page].begin; row < rows_[page].end; ++row) {
      const Floats scale = broadcast(&query(row).scale);
      Floats top = splat(-kInfinity);
#pragma GCC unroll 8
      for (int v = 0; v < kBlockVectors; ++v) {
        const int at = v * kLanes;
        const Floats exponent = or_else(
            row, v,
            fma(to_float(load<Ints>(dots_[row] + at)), load<Floats>(scales.keys + at) * scale,
                load<Floats>(scales.value_logs + at)),
            -kInfinity);
        store(dots_[row] + at, exponent);
        top = v == 0 ? exponent : kLarger(top, exponent);
      }
      factors_[row][page] = across_lanes(top, kLarger)[0];
    }
    for (int row = rows_[page].begin; row < rows_[page].end; ++row) {
      const Floats top = broadcast(&factors_[row][page]);
      Ints codes[kBlockVectors];
      Floats sums[kPartialVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kBlockVectors; ++v) {
        const int at = v * kLanes;
        const Floats weight = rough_exp2<kLargestWeight>(load<Floats>(dots_[row] + at) - top);
        const Floats inverse = or_else(row, v, load<Floats>(scales.value_inverses + at), 0);
        Floats& sum = sums[v % kPartialVectors];
        sum = v < kPartialVectors ? weight * inverse : fma(weight, inverse, sum);
        codes[v] = round_to_int(weight);
      }
      store_block_i8(weights_[page][row], codes);
      std::memcpy(sums_[row][page], sums, sizeof sums);
    }
  }

  // Turns each page's `top` into its factor, and completes the partials' maxima and sums.
  void find_factors() {
    alignas(kCacheLine) uint32_t anchors[kMaxHeadDim / 4][kAnchorLanes];
    alignas(kCacheLine) float scales[kAnchorLanes] = {};
    std::memset(anchors, 0, dims_ * kAnchorLanes);
    for (int page = pages_.begin; page < pages_.end; ++page) {
      scales[page] = heads_[page].scales().anchor;
      const std::byte* anchor = heads_[page].anchor();
      for (int i = 0; i < dims_ / 4; ++i) anchors[i][page] = load<uint32_t>(anchor + 4 * i);
    }
    score<kAnchorLanes>(reinterpret_cast<const std::byte*>(anchors), 0, {0, work_.rows});

    for (int row = 0; row < work_.rows; ++row) {
      const Range seen = work_.seen(row, 0).within({0, kSpanPositions});
      if (seen.empty()) continue;
      Floats levels[kAnchorVectors];
      Floats highest = splat(-kInfinity);
      for (int v = 0; v < kAnchorVectors; ++v) {
        const auto top = load<Floats>(factors_[row] + v * kLanes);
        const Floats scale = load<Floats>(scales + v * kLanes) * query(row).scale;
        const Floats level = fma(to_float(load<Ints>(dots_[row] + v * kLanes)), scale, top);
        levels[v] = top == -kInfinity ? top : level;
        highest = kLarger(highest, levels[v]);
      }
      highest = across_lanes(highest, kLarger);
      for (int v = 0; v < kAnchorVectors; ++v)
        store(factors_[row] + v * kLanes, rough_exp2<1.0F>(levels[v] - highest));

      Floats sums[kPartialVectors] = {};
      for (int page = seen.begin / kPagePositions; page * kPagePositions < seen.end; ++page) {
        for (int v = 0; v < kPartialVectors; ++v)
          sums[v] = fma(sums_[row][page][v], broadcast(&factors_[row][page]), sums[v]);
      }
      float* statistics = work_.partials.row(row) + dims_;
      statistics[kMaxAt] = (highest[0] - kLog2OfLargestWeight) * std::numbers::ln2_v<float>;
      statistics[kSumAt] = reduce(sums, kPlus);
    }
  }

  void add_values(int page) {
    const std::byte* values = heads_[page].values();
    const std::byte* next = work_.next_head + (heads_[page].keys() - heads_[page].start);
    if (page + 1 < pages_.end) {
      next = heads_[page + 1].values();
    } else {
      fetch_scales(work_.next_head);
    }
    const int64_t ahead = next - values;
    const Strided<float> partials = work_.partials;
    for_each_row_tile(rows_[page].begin, rows_[page].end, [&](auto height, int row) TANDEM_INLINED {
      constexpr int kRows = decltype(height)::value;
      constexpr int kVectors = kStepVectors<kRows>;
#pragma GCC unroll 1
      for (int at = 0; at < dims_; at += kVectors * kLanes) {
        const std::byte* codes = values + (at & -kBlock) * kPagePositions + (at & (kBlock - 1)) * 4;
        // This keeps the compiler from broadcasting the weights once for all strips, into the
        // stack.
        const int8_t* weights = &weights_[page][row][0];
        asm volatile("" : "+r"(weights));
        Ints dots[kRows][kVectors] = {};
        unroll<kStripSteps>([&](auto step) TANDEM_INLINED {
          const std::byte* here = codes + step * kStepBytes;
          fetch_vectors<kVectors>(here, ahead);
          for_each_sum<kRows, kVectors>([&](int r, int v) TANDEM_INLINED {
            dots[r][v] = add_weighted(dots[r][v], load<Words>(here + v * sizeof(Words)),
                                      weights + r * kPagePositions + 4 * step);
          });
        });
        for_each_sum<kRows, kVectors>([&](int r, int v) TANDEM_INLINED {
          float* sum = partials.row(row + r) + at + v * kLanes;
          store(sum,
                fma(to_float(dots[r][v]), broadcast(&factors_[row + r][page]), load<Floats>(sum)));
        });
      }
    });
  }

  const SpanWork& work_;
  int dims_;
  Range pages_;
  RotatedHead heads_[kSpanPages];
  Range rows_[kSpanPages];  // The queries that see each page.
  alignas(kCacheLine) int32_t dots_[kSpanQueries][kPagePositions];  // Later their exponents.
  alignas(kCacheLine) int8_t weights_[kSpanPages][kSpanQueries][kPagePositions];
  alignas(kCacheLine) float factors_[kSpanQueries][kAnchorLanes];
  Floats sums_[kSpanQueries][kSpanPages]
              [kPartialVectors];  // Of weights without the values' scales.
};

}  // namespace

void round_query(float* query, int head_dim, float scale) {
  const int64_t dims = padded(head_dim);
  alignas(kCacheLine) int8_t codes[kMaxHeadDim];
  rotate_blocks(query, dims);
  const Rounded rounded = quantize(query, dims, Pairs::limited, codes);
  auto& out = *reinterpret_cast<IntQuery*>(query);
  std::memcpy(out.q, codes, dims);
  out.scale = rounded.scale * scale * std::numbers::log2e_v<float>;
  out.correction = kSignedCodes<7> ? 0 : -128 * rounded.sum;
}

void attend_rotated_span(const SpanWork& work) { RotatedSpan(work).attend(); }

}  // namespace tandem::cpu
