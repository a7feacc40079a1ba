#include "attention_span.h"

namespace tandem::cpu {
namespace {

constexpr Range kPage{0, kPagePositions};
constexpr int kRunQueries = 8;

// One strip of each of several pages, read as one panel so that the sums stay in registers from
// page to page.
template <class Panel>
struct PageRun {
  const Panel* pages;
  int count;

  TANDEM_INLINE void walk(const auto& visit) const {
    for (int page = 0; page < count; ++page) {
      const Panel panel = pages[page];
#pragma GCC unroll 1
      for (int64_t k = 0; k < kPagePositions; ++k) visit(panel, k, page * kPagePositions + k);
    }
  }
};

template <tandem_type Type>
class Span {
 public:
  explicit Span(const SpanWork& work) : work_(work), scores_(work.scores), pages_(work.pages()) {}

  void attend() const {
    const int head_dim = work_.kv.head_dim;
    for (int page = pages_.begin; page < pages_.end; ++page) score_page(page);
    const int run = pages_in_run();
    for (int row = 0; row < work_.rows; ++row) {
      float* partial = work_.partials.row(row);
      if (run == 0) clear_partial(partial, head_dim);
      const Range range = work_.seen(row, 0).within({0, kSpanPositions});
      if (!range.empty())
        weigh_scores(scores_.row(row), range, work_.cap, partial + padded(head_dim));
    }
    if (run > 0) weigh_run(run);
    for (int page = pages_.begin + run; page < pages_.end; ++page) {
      weigh_seen(page, kPage, {0, work_.rows});
    }
  }

 private:
  [[nodiscard]] const std::byte* tile(int page, Side side, int strip) const {
    return kv_tile(work_.kv, work_.step, work_.page_id(page), work_.kv_head, side, strip);
  }

  // Returns the distance from a page's tiles to the tiles that are read next.
  [[nodiscard]] int64_t ahead(int page, Side side) const {
    const std::byte* next = page + 1 < pages_.end ? tile(page + 1, side, 0)
                            : side == Side::keys  ? tile(pages_.begin, Side::values, 0)
                                                  : work_.next.starts[0];
    return next - tile(page, side, 0);
  }

  void score_page(int page) const {
    const Range rows = work_.rows_seeing(page);
    const ScoreRows scores = scores_.from(rows.begin, page * kPagePositions);
    // Float tiles are contiguous and form one panel. Q8 tiles have scales between them.
    const int head_dim = work_.kv.head_dim;
    const int stride = Type == TANDEM_Q8 ? kBlock : head_dim;
    for (int at = 0; at < head_dim; at += stride) {
      const KvPanel<Type, Side::keys> keys{tile(page, Side::keys, at / kBlock),
                                           ahead(page, Side::keys)};
      const int count = std::min(stride, head_dim - at);
      const QueryRows queries = work_.queries.from(rows.begin, at);
      if (at == 0) {
        accumulate<Join::from_zero>(PanelRows{keys, 0, count}, queries, scores,
                                    rows.end - rows.begin);
      } else if constexpr (Type == TANDEM_Q8) {
        accumulate<Join::one_by_one>(PanelRows{keys, 0, count}, queries, scores,
                                     rows.end - rows.begin);
      }
    }
  }

  // Returns how many leading pages every query sees in full. A task with few queries is limited by
  // memory and not by arithmetic, so it reads page by page instead.
  [[nodiscard]] int pages_in_run() const {
    if (work_.rows < kRunQueries || work_.seen(work_.rows - 1, pages_.begin).begin > 0) return 0;
    return std::max(
        0, std::min(work_.seen(0, pages_.begin).end / kPagePositions, pages_.end - pages_.begin));
  }

  // Starts every query's sums with the values of the first `count` pages.
  void weigh_run(int count) const {
    using Panel = KvPanel<Type, Side::values>;
    const int64_t tile_bytes = tandem_kv_tile_bytes(Type);
    Panel panels[TANDEM_SPAN_PAGES];
    for (int page = 0; page < count; ++page) {
      panels[page] = {tile(pages_.begin + page, Side::values, 0), tile_bytes};
    }
    const ScoreRows weights = scores_.from(0, pages_.begin * kPagePositions);
    for (int at = 0; at < work_.kv.head_dim; at += kBlock) {
      accumulate<Join::from_zero>(PageRun<Panel>{panels, count}, weights,
                                  work_.partials.from(0, at), work_.rows);
      for (int page = 0; page < count; ++page) panels[page].data += tile_bytes;
    }
  }

  // Adds the values at `positions` of a page for `count` queries.
  void weigh(int page, Range positions, int row, int count) const {
    const ScoreRows weights = scores_.from(row, page * kPagePositions);
    const std::byte* first = tile(page, Side::values, 0);
    const int64_t next = ahead(page, Side::values);
    for (int at = 0; at < work_.kv.head_dim; at += kBlock) {
      const KvPanel<Type, Side::values> values{first + at / kBlock * tandem_kv_tile_bytes(Type),
                                               next};
      accumulate<Join::one_by_one>(PanelRows{values, positions.begin, positions.end}, weights,
                                   work_.partials.from(row, at), count);
    }
  }

  // Processes the queries together over the positions that all of them see, and then recursively in
  // halves over the rest. Each query still takes its own positions in ascending order, and never
  // touches a masked one.
  void weigh_seen(int page, Range positions, Range rows) const {
    const Range first = work_.seen(rows.begin, page);
    const Range last = work_.seen(rows.end - 1, page);
    positions = positions.within({first.begin, last.end});
    if (positions.empty()) return;
    const auto in_halves = [&](Range part) {
      if (part.empty()) return;
      // Splitting at an even row keeps the heads of a token together more often.
      const int count = rows.end - rows.begin;
      const int middle = rows.begin + (count > 2 ? (count + 2) / 4 * 2 : 1);
      weigh_seen(page, part, {rows.begin, middle});
      weigh_seen(page, part, {middle, rows.end});
    };
    const Range common = positions.within(first).within(last);
    if (common.empty()) {
      in_halves(positions);
      return;
    }
    in_halves({positions.begin, common.begin});
    weigh(page, common, rows.begin, rows.end - rows.begin);
    in_halves({common.end, positions.end});
  }

  const SpanWork& work_;
  ScoreRows scores_;
  Range pages_;
};

}  // namespace

// Other scores came from unwritten or masked keys and may be anything, so they are replaced before
// any arithmetic.
void weigh_scores(float* scores, Range seen, float cap, float* statistics) {
  const int begin = seen.begin / kPartials * kPartials;
  const auto end = static_cast<int>(ceil_div(seen.end, kPartials)) * kPartials;
  const auto mask = [&] {
    for (int at = begin; at < seen.begin; ++at) scores[at] = -kInfinity;
    for (int at = seen.end; at < end; ++at) scores[at] = -kInfinity;
  };
  mask();
  if (cap > 0) {
    for (int at = begin; at < end; at += kLanes)
      store(scores + at, tanh(load<Floats>(scores + at) / cap) * cap);
    mask();
  }

  Floats maxima[kPartialVectors];
  std::fill_n(maxima, kPartialVectors, splat(-kInfinity));
  for (int at = begin; at < end; at += kPartials) {
    unroll<kPartialVectors>([&](auto v) TANDEM_INLINED {
      maxima[v] = kLarger(maxima[v], load<Floats>(scores + at + v * kLanes));
    });
  }
  const float largest = reduce(maxima, kLarger);

  Floats sums[kPartialVectors] = {};
  for (int at = begin; at < end; at += kPartials) {
    unroll<kPartialVectors>([&](auto v) TANDEM_INLINED {
      const Floats weights = exp(load<Floats>(scores + at + v * kLanes) - largest);
      store(scores + at + v * kLanes, weights);
      sums[v] += weights;
    });
  }
  statistics[kMaxAt] = largest;
  statistics[kSumAt] = reduce(sums, kPlus);
}

void clear_partial(float* partial, int head_dim) {
  const int64_t size = padded(head_dim);
  for (int64_t at = 0; at < size; at += kLanes) store(partial + at, Floats{});
  partial[size + kMaxAt] = -kInfinity;
  partial[size + kSumAt] = 0;
}

void merge_partial(float* total, const float* next, int head_dim) {
  const int64_t size = padded(head_dim);
  if (next[size + kSumAt] == 0) return;
  const float largest = kLarger(total[size + kMaxAt], next[size + kMaxAt]);
  const Floats old_share = exp(splat(total[size + kMaxAt] - largest));
  const Floats new_share = exp(splat(next[size + kMaxAt] - largest));
  for (int64_t at = 0; at < size; at += kLanes) {
    store(total + at,
          fma(load<Floats>(total + at), old_share, load<Floats>(next + at) * new_share));
  }
  total[size + kMaxAt] = largest;
  total[size + kSumAt] = total[size + kSumAt] * old_share[0] + next[size + kSumAt] * new_share[0];
}

void finish_partial(float* total, int head_dim, bool rotated) {
  const int64_t size = padded(head_dim);
  const float inverse = 1 / total[size + kSumAt];
  for (int64_t at = 0; at < size; at += kLanes)
    store(total + at, load<Floats>(total + at) * inverse);
  if (rotated) unrotate_blocks(total, size);
}

void attend_span(const SpanWork& work) {
  if (work.kv.type == TANDEM_F32) {
    Span<TANDEM_F32>(work).attend();
  } else if (work.kv.type == TANDEM_F16) {
    Span<TANDEM_F16>(work).attend();
  } else {
    Span<TANDEM_Q8>(work).attend();
  }
}

}  // namespace tandem::cpu
