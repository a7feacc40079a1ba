#include "train/derivatives.h"

#include <cmath>

namespace tandem::train {

float inverse_rms(std::span<const float> x, float epsilon) {
  return 1 / std::sqrt(dot(x, x) / static_cast<float>(x.size()) + epsilon);
}

void norm_backward(const Compute& compute, const Matrix& x, const Matrix& gain, float epsilon,
                   const Matrix& dy, const Matrix& dx, const Matrix& dgain) {
  const int64_t size = gain.width();
  const std::span<const float> gains = gain[0];
  // Each block has two rows: its sum, and scratch space for dy * gain.
  const Matrix blocks = Matrix::zeros(2 * (x.rows() / Compute::kBlockRows + 1), size);
  compute.for_rows(x.rows(), [&](int64_t row) {
    const std::span<float> sum = blocks[row / Compute::kBlockRows * 2];
    const std::span<float> scaled = blocks[row / Compute::kBlockRows * 2 + 1];
    for (int64_t at = 0; at < x.width(); at += size) {
      const std::span<const float> in = x[row].subspan(at, size);
      const std::span<const float> slope = dy[row].subspan(at, size);
      const float inverse = inverse_rms(in, epsilon);
      for (int64_t i = 0; i < size; ++i) sum[i] += slope[i] * in[i] * inverse;
      if (!dx) continue;
      for (int64_t i = 0; i < size; ++i) scaled[i] = slope[i] * gains[i];
      const float along = dot(scaled, in) * inverse * inverse / static_cast<float>(size);
      const std::span<float> out = dx[row].subspan(at, size);
      for (int64_t i = 0; i < size; ++i) out[i] += inverse * (scaled[i] - in[i] * along);
    }
  });
  for (int64_t row = 0; row < blocks.rows(); row += 2) add_scaled(dgain[0], blocks[row]);
}

void silu_backward(const Compute& compute, const Matrix& x, const Matrix& y, const Matrix& dy,
                   const Matrix& dx) {
  compute.for_rows(x.rows(), [&](int64_t row) {
    const std::span<const float> in = x[row];
    const std::span<const float> result = y[row];
    const std::span<const float> slope = dy[row];
    const std::span<float> out = dx[row];
    for (size_t i = 0; i < in.size(); ++i) {
      // The sigmoid is y / x. The nudge makes that 0.5 at x = 0.
      const float nudge = std::copysign(1e-20F, in[i]);
      const float sigmoid = (result[i] + nudge / 2) / (in[i] + nudge);
      out[i] += slope[i] * (sigmoid + result[i] * (1 - sigmoid));
    }
  });
}

void multiply_backward(const Compute& compute, const Matrix& other, const Matrix& dy,
                       const Matrix& dx) {
  compute.for_rows(dy.rows(), [&](int64_t row) {
    const std::span<const float> factor = other[row];
    const std::span<const float> slope = dy[row];
    const std::span<float> out = dx[row];
    for (size_t i = 0; i < out.size(); ++i) out[i] += slope[i] * factor[i];
  });
}

void rope_backward(const Compute& compute, const Matrix& table, const Matrix& dy,
                   const Matrix& dx) {
  const int64_t half = table.width() / 2;
  compute.for_rows(dy.rows(), [&](int64_t row) {
    const float* cosines = table[row].data();
    const float* sines = cosines + half;
    for (int64_t at = 0; at < dy.width(); at += 2 * half) {
      const float* slope = &dy[row][at];
      float* __restrict out = &dx[row][at];
      for (int64_t i = 0; i < half; ++i) {
        out[i] += slope[i] * cosines[i] + slope[half + i] * sines[i];
        out[half + i] += slope[half + i] * cosines[i] - slope[i] * sines[i];
      }
    }
  });
}

void copy_backward(const Compute& compute, int64_t first_column, const Matrix& dy,
                   const Matrix& dx) {
  compute.for_rows(dy.rows(),
                   [&](int64_t row) { add_scaled(dx[row], dy[row].subspan(first_column)); });
}

void select_backward(const Compute& compute, std::span<const int32_t> rows, const Matrix& dy,
                     const Matrix& dx) {
  compute.for_rows(dy.rows(), [&](int64_t row) { add_scaled(dx[rows[row]], dy[row]); });
}

}  // namespace tandem::train
