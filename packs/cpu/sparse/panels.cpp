#include "panels.h"

#include "matrix_unit.h"
#include "row_tiles.h"

namespace tandem::cpu::sparse {
namespace {

void copy_with_padding(const float* values, int count, float* out) {
  std::fill_n(std::copy_n(values, count, out), padded(count) - count, 0.0F);
}

void rotate_with_padding(const float* values, int dim, float* out) {
  copy_with_padding(values, dim, out);
  rotate_blocks(out, padded(dim));
}

#ifdef TANDEM_HAS_PAIR_SUMS
void score_in_runs(const std::byte* panel, int depth, const ByteQuery& query, float* dots) {
  Ints totals[kBlockVectors] = {};
#pragma GCC unroll 1
  for (int run = 0; run < depth / kRun; ++run, panel += kRun * kPanelKeys) {
    const auto start = as<Words>(splat(load<int32_t>(query.run_corrections[run])));
    Words codes[kRunSteps];
    unroll<kRunSteps>([&](auto step) TANDEM_INLINED {
      codes[step] = as<Words>(splat(load<int32_t>(query.q + run * kRun + 4 * step)));
    });
    unroll<kBlockVectors>([&](auto v) TANDEM_INLINED {
      totals[v] += sum_run<kRunSteps>(start, [&](int step) TANDEM_INLINED {
        return multiply_pairs(load<Words>(panel + step * kPanelStepBytes + v * sizeof(Words)),
                              codes[step]);
      });
    });
  }
  unroll<kBlockVectors>([&](auto v)
                            TANDEM_INLINED { store(dots + v * kLanes, to_float(totals[v])); });
}
#endif

}  // namespace

Rounded quantize_in_runs(const float* values, int64_t count, Pairs pairs, int8_t* out) {
  // One step at a time, so that every instruction set adds in the same order.
  using Step = float __attribute__((vector_size(16)));
  using StepBits = int32_t __attribute__((vector_size(16)));
  StepBits largest{};
  for (const float* run = values; run < values + count; run += kRun) {
    const auto size = [&](int step) TANDEM_INLINED {
      return as<Step>(load<StepBits>(run + 4 * step) & 0x7FFFFFFF);
    };
    const Step sums = (size(0) + size(1)) + (size(2) + size(3));
    const auto both = as<StepBits>(sums + __builtin_shufflevector(sums, sums, 1, 0, 3, 2));
    largest = both > largest ? both : largest;
  }
  // The sum becomes at most 254, and rounding adds up to a half to each of its 8 terms.
  return quantize(values, count, pairs, out,
                  std::bit_cast<float>(std::max(largest[0], largest[2])) / 2);
}

void round_query(const float* values, int dim, float scale, ByteQuery& out) {
  alignas(kCacheLine) float rotated[kMaxHeadDim];
  rotate_with_padding(values, dim, rotated);
  const Rounded rounded = quantize_in_runs(rotated, padded(dim), Pairs::limited, out.q);
  out.scale = rounded.scale * scale;
  out.correction = -128 * rounded.sum;
#ifdef TANDEM_HAS_PAIR_SUMS
  for (int run = 0; run < padded(dim) / kRun; ++run) {
    for (int half = 0; half < 2; ++half) {
      const int8_t* pair = out.q + run * kRun + 2 * half;
      int sum = 0;
      for (int step = 0; step < kRunSteps; ++step) sum += pair[4 * step] + pair[4 * step + 1];
      out.run_corrections[run][half] = static_cast<uint16_t>(-128 * sum);
    }
  }
#endif
}

float round_key(const float* values, int dim, int8_t* out) {
  alignas(kCacheLine) float rotated[kMaxHeadDim];
  rotate_with_padding(values, dim, rotated);
  return quantize(rotated, padded(dim), Pairs::free, out).scale;
}

void store_floats(const float* values, int count, uint32_t type, std::byte* out) {
  alignas(kCacheLine) float floats[kMaxHeadDim];
  copy_with_padding(values, count, floats);
  if (type == TANDEM_F32) {
    std::memcpy(out, floats, padded(count) * sizeof(float));
    return;
  }
  uint16_t halves[kMaxHeadDim];
  for (int at = 0; at < padded(count); at += kLanes)
    store_f16(halves + at, load<Floats>(floats + at));
  std::memcpy(out, halves, padded(count) * sizeof(uint16_t));
}

void load_floats(const std::byte* from, int64_t count, uint32_t type, float* out) {
  if (type == TANDEM_F32) {
    std::memcpy(out, from, count * sizeof(float));
    return;
  }
  for (int64_t at = 0; at < count; at += kLanes) store(out + at, load_f16(from + 2 * at));
}

void score_bytes(const std::byte* panel, int depth, const ByteQuery* queries, int rows,
                 PanelDots dots) {
#ifdef TANDEM_HAS_MATRIX_UNIT
  if (rows >= kMatrixRows) {
    MatrixUnit(depth).multiply<false>(
        1, rows, sizeof(ByteQuery),
        [&](int /*product*/) { return MatrixOperands{queries->q, panel}; },
        [&](int /*product*/, int row, int v, Ints sums) TANDEM_INLINED {
          store(dots[row] + v * kLanes, to_float(sums + queries[row].correction));
        });
    return;
  }
#endif
#ifdef TANDEM_HAS_PAIR_SUMS
  for (int row = 0; row < rows; ++row) score_in_runs(panel, depth, queries[row], dots[row]);
#else
  constexpr int kStepsAtOnce = kBlock / 4;
  for_each_row_tile(0, rows, [&](auto height, int row) TANDEM_INLINED {
    constexpr int kRows = decltype(height)::value;
#pragma GCC unroll 1
    for (int lane = 0; lane < kPanelKeys; lane += kIntVectors * kLanes) {
      Dot<7, kStepsAtOnce> sums[kRows][kIntVectors] = {};
      for_each_sum<kRows, kIntVectors>([&](int r, int v) TANDEM_INLINED {
        sums[r][v].total = splat(kSignedCodes<7> ? 0 : queries[row + r].correction);
      });
      const std::byte* codes = panel + 4 * lane;
#pragma GCC unroll 1
      for (int at = 0; at < depth; at += kBlock, codes += kBlock * kPanelKeys) {
        unroll<kStepsAtOnce>([&](auto step) TANDEM_INLINED {
          const std::byte* here = codes + step * kPanelStepBytes;
          for_each_sum<kRows, kIntVectors>([&](int r, int v) TANDEM_INLINED {
            sums[r][v].template add<decltype(step)::value>(
                load<Words>(here + v * sizeof(Words)) ^ (kSignedCodes<7> ? kByteOffsets : 0),
                queries[row + r].q + at);
          });
        });
      }
      for_each_sum<kRows, kIntVectors>([&](int r, int v) TANDEM_INLINED {
        store(dots[row + r] + lane + v * kLanes, to_float(sums[r][v].total));
      });
    }
  });
#endif
}

void score_floats(const float* panel, int depth, Strided<float> queries, int rows, PanelDots dots) {
  const FloatPanel<TANDEM_F32> keys{reinterpret_cast<const std::byte*>(panel), 0};
  accumulate<Join::from_zero>(PanelRows{keys, 0, depth}, queries,
                              Strided<float, Constant<kPanelKeys>>{dots[0], {}}, rows);
}

}  // namespace tandem::cpu::sparse
