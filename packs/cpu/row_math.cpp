#include "row_math.h"

namespace tandem::cpu {
namespace {

// The sum of x - offset, or of its squares.
template <bool Squares>
float sum_about(const float* x, int64_t count, float offset) {
  Floats partials[kPartialVectors] = {};
  const auto add = [&](const float* values) TANDEM_INLINED {
    for (int v = 0; v < kPartialVectors; ++v) {
      const Floats term = load<Floats>(values + v * kLanes) - offset;
      partials[v] = Squares ? fma(term, term, partials[v]) : partials[v] + term;
    }
  };
  int64_t at = 0;
  for (; at + kPartials <= count; at += kPartials) add(x + at);
  if (at < count) {
    float tail[kPartials];
    std::fill(std::copy(x + at, x + count, tail), tail + kPartials, offset);
    add(tail);
  }
  return reduce(partials, kPlus);
}

// The Taylor series of cos r (from n = 0) or of sin r / r (from n = 1), in terms of r^2.
template <int First>
TANDEM_INLINE double trigonometric_series(double square) {
  double sum = 1;
  unroll<6>([&](auto i) TANDEM_INLINED {
    constexpr int kPower = 2 * (6 - i) + First;
    sum = 1 - sum * square * (1.0 / (kPower * (kPower - 1)));
  });
  return sum;
}

}  // namespace

// The plain loops below have no reduction, so the compiler's vectors cannot change their bits.

void normalize(const float* x, int64_t count, const float* gain, const float* bias, float epsilon,
               bool center, float* out) {
  const auto size = static_cast<float>(count);
  const float mean = center ? sum_about<false>(x, count, 0) / size : 0;
  const float inverse = 1 / __builtin_sqrtf(sum_about<true>(x, count, mean) / size + epsilon);
  for (int64_t i = 0; i < count; ++i) out[i] = (x[i] - mean) * inverse * gain[i];
  if (bias == nullptr) return;
  for (int64_t i = 0; i < count; ++i) out[i] += bias[i];
}

float sum_of(const float* x, int64_t count) { return sum_about<false>(x, count, 0); }

float sum_of_squares(const float* x, int64_t count) { return sum_about<true>(x, count, 0); }

void rotate(float* head, int64_t count, const float* table) {
  const int64_t half = count / 2;
  float* __restrict first = head;
  float* __restrict second = head + half;
  for (int64_t i = 0; i < half; ++i) {
    const float a = first[i];
    const float b = second[i];
    first[i] = a * table[i] - b * table[half + i];
    second[i] = b * table[i] + a * table[half + i];
  }
}

void load_head(const tandem_op& op, int row, int head, float* out) {
  const float* source = row_of(op.inputs[0], row) + head * op.head_dim;
  if (op.vectors[0] != nullptr) {
    normalize(source, op.head_dim, row_of(op.vectors[0]), nullptr, op.epsilon, false, out);
  } else {
    std::copy_n(source, op.head_dim, out);
  }
  if (op.inputs[1] != nullptr) rotate(out, width(*op.inputs[1]), row_of(op.inputs[1], row));
  std::fill(out + op.head_dim, out + padded(op.head_dim), 0.0F);
}

void store_head(const tandem_tensor& output, int row, int rows, int head, int head_dim,
                const float* values) {
  const int64_t first = int64_t{head} * head_dim;
  if (head_dim % kBlock == 0) {
    write_row(output, row, rows, first, head_dim, values);
    return;
  }
  float* start = row_of(output, row);
  float* end = std::copy_n(values, head_dim, start + first);
  if (first + head_dim == width(output)) std::fill(end, start + padded(width(output)), 0.0F);
}

void fill_rope_table(int position, const float* frequencies, int64_t count, float scale,
                     float* table) {
  // pi / 2 is split in two parts. The first has few enough bits that its multiples are exact.
  constexpr double kQuarterHigh = 0x1.921fb54p0;
  constexpr double kQuarterLow = 0x1.10b4611a62633p-30;
  for (int64_t i = 0; i < count; ++i) {
    // The angle is rounded to float, as it was when the model was trained.
    const double angle = static_cast<float>(position) * frequencies[i];
    const double shifted = angle * 0.6366197723675814 + 0x1.8p52;
    const double quarters = shifted - 0x1.8p52;
    const double r = angle - quarters * kQuarterHigh - quarters * kQuarterLow;
    const auto cosine = static_cast<float>(trigonometric_series<0>(r * r));
    const auto sine = static_cast<float>(r * trigonometric_series<1>(r * r));
    const auto quadrant = static_cast<uint32_t>(std::bit_cast<uint64_t>(shifted));
    const bool odd = (quadrant & 1) != 0;
    const float signed_scale = (quadrant & 2) != 0 ? -scale : scale;
    table[i] = (odd ? -sine : cosine) * signed_scale;
    table[count + i] = (odd ? cosine : sine) * signed_scale;
  }
}

}  // namespace tandem::cpu
