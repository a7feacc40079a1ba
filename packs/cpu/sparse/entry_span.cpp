// Entries are rows, so that any of them can be read alone. They are turned into panels as they are
// read, which costs little, since many queries share them.
//
// With bytes, both sides of the softmax are integer products. A weight takes in its value's scale,
// and each panel's weights are rounded in runs, to at most 7 bits.

#include "entry_span.h"

#include "matrix_unit.h"
#include "query_tile.h"
#include "row_tiles.h"

namespace tandem::cpu::sparse {
namespace {

using FourWords = uint32_t __attribute__((vector_size(16)));
using EightShorts = uint16_t __attribute__((vector_size(16)));
using SixteenBytes = uint8_t __attribute__((vector_size(16)));

// Takes elements from the two vectors in turn, from the low half of each or from the high one.
template <class Vector, int Half>
TANDEM_INLINE FourWords zip(FourWords a, FourWords b) {
  constexpr int kCount = sizeof(Vector) / sizeof(Vector{}[0]);
  return [&]<int... I>(std::integer_sequence<int, I...>) TANDEM_INLINED {
    return as<FourWords>(__builtin_shufflevector(as<Vector>(a), as<Vector>(b),
                                                 (Half * kCount / 2 + I / 2 + I % 2 * kCount)...));
  }(std::make_integer_sequence<int, kCount>{});
}

// Turns the bytes [begin, end) of 32 entries into a panel of unsigned keys.
void gather_keys(const std::byte* const* entries, int begin, int end, std::byte* panel) {
  for (int key = 0; key < kPanelKeys; key += 4) {
    const std::byte* const rows[]{entries[key], entries[key + 1], entries[key + 2],
                                  entries[key + 3]};
    for (int at = begin; at < end; at += 16) {
      const auto row = [&](int i)
                           TANDEM_INLINED { return load<FourWords>(rows[i] + at) ^ kByteOffsets; };
      const FourWords even[]{zip<FourWords, 0>(row(0), row(2)), zip<FourWords, 1>(row(0), row(2))};
      const FourWords odd[]{zip<FourWords, 0>(row(1), row(3)), zip<FourWords, 1>(row(1), row(3))};
      std::byte* out = panel + at * kPanelKeys + 4 * key;
      for (int half = 0; half < 2; ++half, out += 2 * kPanelStepBytes) {
        store(out, zip<FourWords, 0>(even[half], odd[half]));
        store(out + kPanelStepBytes, zip<FourWords, 1>(even[half], odd[half]));
      }
    }
  }
}

// Turns 32 dimensions of `count` entries into int8 [count / 4][32 dimensions][4 entries].
void gather_values(const std::byte* const* entries, int count, int first, std::byte* out) {
  for (int entry = 0; entry < count; entry += 4) {
    for (int at = first; at < first + kBlock; at += 16) {
      const auto row = [&](int i)
                           TANDEM_INLINED { return load<FourWords>(entries[entry + i] + at); };
      const FourWords front[]{zip<SixteenBytes, 0>(row(0), row(1)),
                              zip<SixteenBytes, 1>(row(0), row(1))};
      const FourWords back[]{zip<SixteenBytes, 0>(row(2), row(3)),
                             zip<SixteenBytes, 1>(row(2), row(3))};
      for (int half = 0; half < 2; ++half, out += 32) {
        store(out, zip<EightShorts, 0>(front[half], back[half]));
        store(out + 16, zip<EightShorts, 1>(front[half], back[half]));
      }
    }
  }
}

// Adds one panel's weighted values, for 32 dimensions.
void add_strip(const std::byte* values, const int8_t* all_weights, const float* factors,
               int queries, Strided<float> sums) {
#ifdef TANDEM_HAS_PAIR_SUMS
#pragma GCC unroll 1
  for (int query = 0; query < queries; ++query) {
    // This keeps the compiler from loading the values once for all queries, into the stack.
    asm volatile("" : "+r"(values));
    Words weights[kPanelKeys / 4];
    unroll<kPanelKeys / 4>([&](auto step) TANDEM_INLINED {
      weights[step] = as<Words>(splat(load<int32_t>(all_weights + query * kPanelKeys + 4 * step)));
    });
    unroll<kBlockVectors>([&](auto v) TANDEM_INLINED {
      const auto run = [&](int first) TANDEM_INLINED {
        return sum_run<kRunSteps>(Words{}, [&](int step) TANDEM_INLINED {
          return multiply_pairs(
              weights[first + step],
              load<Words>(values + (first + step) * kPanelStepBytes + v * sizeof(Words)));
        });
      };
      float* sum = sums.row(query) + v * kLanes;
      store(sum,
            fma(to_float(run(0) + run(kRunSteps)), broadcast(factors + query), load<Floats>(sum)));
    });
  }
#else
  for_each_row_tile(0, queries, [&](auto height, int row) TANDEM_INLINED {
    constexpr int kRows = decltype(height)::value;
#pragma GCC unroll 1
    for (int at = 0; at < kBlock; at += kIntVectors * kLanes) {
      // This keeps the compiler from broadcasting the weights once for all vectors, into the stack.
      const int8_t* weights = all_weights + row * kPanelKeys;
      asm volatile("" : "+r"(weights));
      Ints dots[kRows][kIntVectors] = {};
      unroll<kPanelKeys / 4>([&](auto step) TANDEM_INLINED {
        const std::byte* here = values + step * kPanelStepBytes + 4 * at;
        for_each_sum<kRows, kIntVectors>([&](int r, int v) TANDEM_INLINED {
          dots[r][v] = add_weighted(dots[r][v], load<Words>(here + v * sizeof(Words)),
                                    weights + r * kPanelKeys + 4 * step);
        });
      });
      for_each_sum<kRows, kIntVectors>([&](int r, int v) TANDEM_INLINED {
        float* sum = sums.row(row + r) + at + v * kLanes;
        store(sum, fma(to_float(dots[r][v]), broadcast(factors + row + r), load<Floats>(sum)));
      });
    }
  });
#endif
}

// 32 dimensions of some entries' float values, as a source for accumulate().
template <tandem_type Type>
struct FloatValues {
  const std::byte* const* entries;
  int count;
  int64_t first;

  TANDEM_INLINE void fetch(int64_t /*k*/) const {}
  [[nodiscard]] TANDEM_INLINE Floats at(int64_t k, int vector) const {
    return FloatPanel<Type>{entries[k] + first * value_bytes(Type), 0}.at(0, vector);
  }
  TANDEM_INLINE void walk(const auto& visit) const {
    for (int64_t k = 0; k < count; ++k) visit(*this, k, k);
  }
};

}  // namespace

void EntrySpan::start(const tandem_entry_layer& layer, bool scores_values) {
  type_ = layer.type;
  key_dim_ = layer.key_dim;
  value_dim_ = layer.value_dim;
  values_ = static_cast<int>(padded(layer.value_dim));
  first_scored_ = scores_values ? 0 : values_;
  end_ = values_ + static_cast<int>(padded(layer.key_dim));
  entry_bytes_ = tandem_entry_bytes(&layer);
}

void EntrySpan::set_query(int index, const float* for_keys, const float* for_values, float scale) {
  if (type_ == TANDEM_ROTATED_Q8) {
    round_query(for_keys, key_dim_, scale, key_queries_[index]);
    if (first_scored_ == 0) round_query(for_values, value_dim_, scale, value_queries_[index]);
    return;
  }
  float* query = float_queries_[index];
  std::fill_n(query, end_, 0.0F);
  for (int i = 0; i < key_dim_; ++i) query[values_ + i] = for_keys[i] * scale;
  for (int i = 0; i < value_dim_ && first_scored_ == 0; ++i) query[i] = for_values[i] * scale;
}

void EntrySpan::score_byte_panel(int panel, int queries) {
  const std::byte* const* own = entries + panel * kPanelKeys;
  float key_scales[kPanelKeys];
  float* value_scales = value_scales_ + panel * kPanelKeys;
  for (int i = 0; i < kPanelKeys; ++i) {
    const auto scales = load<EntryScales>(own[i] + end_);
    key_scales[i] = scales.key;
    value_scales[i] = scales.value;
  }
  gather_keys(own, first_scored_, end_, byte_panel_);
  const auto score = [&](int begin, int end, const ByteQuery* rows, const float* scales,
                         bool adds) {
    score_bytes(byte_panel_ + begin * kPanelKeys, end - begin, rows, queries, dots_);
    for (int query = 0; query < queries; ++query) {
      for (int at = 0; at < kPanelKeys; at += kLanes) {
        float* sum = scores_[query] + panel * kPanelKeys + at;
        store(sum,
              fma(load<Floats>(dots_[query] + at), load<Floats>(scales + at) * rows[query].scale,
                  adds ? load<Floats>(sum) : Floats{}));
      }
    }
  };
  score(values_, end_, key_queries_, key_scales, false);
  if (first_scored_ == 0) score(0, values_, value_queries_, value_scales, true);
}

void EntrySpan::score_float_panel(int panel, int queries) {
  const int depth = end_ - first_scored_;
  for (int i = 0; i < kPanelKeys; ++i) {
    load_floats(entries[panel * kPanelKeys + i] + first_scored_ * value_bytes(type_), depth, type_,
                float_rows_[i]);
  }
  transpose_scaled({float_rows_[0], kFloatStride}, kPanelKeys, depth, 1,
                   {float_panel_[0], kPanelKeys});
  score_floats(float_panel_[0], depth, {float_queries_[0] + first_scored_, kFloatStride}, queries,
               dots_);
  for (int query = 0; query < queries; ++query)
    std::copy_n(dots_[query], kPanelKeys, scores_[query] + panel * kPanelKeys);
}

// An entry that the query does not see may have any scale, so it is replaced, and not multiplied.
void EntrySpan::round_weights(int panels, int query, int seen) {
  float* weights = scores_[query];
  for (int at = 0; at < seen; at += kLanes)
    store(weights + at, load<Floats>(weights + at) * load<Floats>(value_scales_ + at));
  std::fill(weights + seen, weights + panels * kPanelKeys, 0.0F);
  for (int panel = 0; panel < panels; ++panel) {
    factors_[panel][query] = quantize_in_runs(weights + panel * kPanelKeys, kPanelKeys, Pairs::free,
                                              weights_[panel][query])
                                 .scale;
  }
}

// A strip's sums stay in the L1 cache from panel to panel.
void EntrySpan::add_byte_values(int panels, int queries, Strided<float> partials) {
  const auto values_of = [&](int panel) { return byte_panel_ + panel * kPanelKeys * kBlock; };
  for (int first = 0; first < values_; first += kBlock) {
    gather_values(entries, panels * kPanelKeys, first, byte_panel_);
    const Strided<float> sums = partials.from(0, first);
#ifdef TANDEM_HAS_MATRIX_UNIT
    if (queries >= kMatrixRows) {
      MatrixUnit(kPanelKeys)
          .multiply<true>(
              panels, queries, kPanelKeys,
              [&](int panel) { return MatrixOperands{weights_[panel][0], values_of(panel)}; },
              [&](int panel, int row, int v, Ints dots) TANDEM_INLINED {
                float* sum = sums.row(row) + v * kLanes;
                store(sum,
                      fma(to_float(dots), broadcast(&factors_[panel][row]), load<Floats>(sum)));
              });
      continue;
    }
#endif
    for (int panel = 0; panel < panels; ++panel)
      add_strip(values_of(panel), weights_[panel][0], factors_[panel], queries, sums);
  }
}

void EntrySpan::attend(int count, int queries, const int* seen, Strided<float> partials) {
  const auto panels = static_cast<int>(ceil_div(count, kPanelKeys));
  const bool has_bytes = type_ == TANDEM_ROTATED_Q8;
  std::fill(entries + count, entries + panels * kPanelKeys, entries[0]);
  for (int panel = 0; panel < panels; ++panel) {
    for (int next = (panel + 1) * kPanelKeys; next < std::min(count, (panel + 2) * kPanelKeys);
         ++next) {
      for (int64_t at = 0; at < entry_bytes_; at += kCacheLine) prefetch(entries[next], at);
    }
    if (has_bytes) {
      score_byte_panel(panel, queries);
    } else {
      score_float_panel(panel, queries);
    }
  }
  for (int query = 0; query < queries; ++query) {
    float* partial = partials.row(query);
    clear_partial(partial, value_dim_);
    if (seen[query] > 0) weigh_scores(scores_[query], {0, seen[query]}, 0, partial + values_);
    if (has_bytes) round_weights(panels, query, seen[query]);
  }
  if (has_bytes) {
    add_byte_values(panels, queries, partials);
    return;
  }
  const ScoreRows weights{scores_[0], {}};
  for (int first = 0; first < values_; first += kBlock) {
    if (type_ == TANDEM_F32) {
      accumulate<Join::from_zero>(FloatValues<TANDEM_F32>{entries, count, first}, weights,
                                  partials.from(0, first), queries);
    } else {
      accumulate<Join::from_zero>(FloatValues<TANDEM_F16>{entries, count, first}, weights,
                                  partials.from(0, first), queries);
    }
  }
}

}  // namespace tandem::cpu::sparse
