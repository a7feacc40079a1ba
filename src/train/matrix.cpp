#include "train/matrix.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <climits>
#include <new>
#include <numeric>

namespace tandem::train {
namespace {

constexpr std::align_val_t kAlignment{64};

}  // namespace

Matrix::Matrix(int64_t rows, int64_t width)
    : data_(static_cast<float*>(
                ::operator new(rows* padded_width(width) * sizeof(float), kAlignment)),
            [](float* data) { ::operator delete(data, kAlignment); }),
      rows_(rows),
      width_(width) {}

Matrix Matrix::zeros(int64_t rows, int64_t width) {
  Matrix matrix(rows, width);
  std::ranges::fill(matrix.with_padding(), 0.0F);
  return matrix;
}

TensorWriter::RowSource rows_of(const Matrix& matrix) {
  return
      [matrix](int64_t row, std::span<float> out) { std::ranges::copy(matrix[row], out.begin()); };
}

float dot(std::span<const float> a, std::span<const float> b) {
  // The sums are independent and in a fixed order, so a compiler can keep them in vectors.
  std::array<float, 16> sums{};
  size_t at = 0;
  for (; at + sums.size() <= a.size(); at += sums.size()) {
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += a[at + lane] * b[at + lane];
  }
  for (; at < a.size(); ++at) sums[0] += a[at] * b[at];
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

void add_scaled(std::span<float> to, std::span<const float> from, float scale) {
  for (size_t i = 0; i < to.size(); ++i) to[i] += scale * from[i];
}

void keep_freed_memory() {
  // NOLINTBEGIN(concurrency-mt-unsafe): glibc takes its lock for these.
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, INT_MAX);
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace tandem::train
