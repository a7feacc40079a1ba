#include "train/compute.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/portable_math.h"

namespace tandem::train {
namespace {

// Each task copies its share of both factors, so tasks are as large as they can be while the
// threads stay balanced.
constexpr int64_t kTaskColumns = 384;
constexpr int64_t kRowUnit = 24;
constexpr int64_t kFewestTaskRows = 96;
constexpr int64_t kTasksPerThread = 2;
constexpr int64_t kSymmetricTile = 192;

constexpr int64_t parts(int64_t count, int64_t size) { return (count + size - 1) / size; }

const tandem_pack* find_kernels(const PackList& packs) {
  for (const PackPtr& pack : packs) {
    const tandem_pack& api = pack->api();
    if (api.device == TANDEM_DEVICE_CPU && api.multiply != nullptr && api.softmax != nullptr) {
      return &api;
    }
  }
  fail("the {} pack cannot train. Choose another --pack.", packs.front()->name());
}

}  // namespace

Compute::Compute(const Device& device)
    : device_(device),
      kernels_(find_kernels(device.packs)),
      scratch_(device.pool->size(), TANDEM_PRODUCT_SCRATCH / sizeof(float)) {}

void Compute::multiply_here(int thread, View a, View b, View c, Into into, float scale) const {
  const tandem_product product{sizeof(tandem_product),
                               into == Into::add ? 1U : 0U,
                               c.rows,
                               c.columns,
                               a.columns,
                               a.data,
                               {a.row_stride, a.column_stride},
                               b.data,
                               {b.row_stride, b.column_stride},
                               c.data,
                               c.row_stride,
                               scratch_[thread].data(),
                               scale,
                               0};
  kernels_->multiply(&product);
}

void Compute::multiply(View a, View b, View c, Into into, float scale) const {
  const int64_t columns = padded_width(parts(c.columns, parts(c.columns, kTaskColumns)));
  const int64_t across = parts(c.columns, columns);
  const int64_t threads = device_.pool->size();
  const int64_t down = round_up(parts(kTasksPerThread * threads, across), threads);
  const int64_t rows = std::max(kFewestTaskRows, round_up(parts(c.rows, down), kRowUnit));
  device_.pool->for_each(parts(c.rows, rows) * across, [&](int64_t task, int thread) {
    const int64_t row = task / across * rows;
    const int64_t column = task % across * columns;
    const int64_t height = std::min(rows, c.rows - row);
    const int64_t width = std::min(columns, c.columns - column);
    multiply_here(thread, a.some_rows(row, height), b.some_columns(column, width),
                  c.some_rows(row, height).some_columns(column, width), into, scale);
  });
}

void Compute::multiply_symmetric(View a, View b, View c, Into into, float scale) const {
  const int64_t tiles = parts(c.rows, kSymmetricTile);
  device_.pool->for_each(tiles * (tiles + 1) / 2, [&](int64_t task, int thread) {
    int64_t down = 0;
    for (; task > down; ++down) task -= down + 1;
    const int64_t row = down * kSymmetricTile;
    const int64_t column = task * kSymmetricTile;
    const int64_t height = std::min(kSymmetricTile, c.rows - row);
    const int64_t width = std::min(kSymmetricTile, c.rows - column);
    multiply_here(thread, a.some_rows(row, height), b.some_columns(column, width),
                  c.some_rows(row, height).some_columns(column, width), into, scale);
    for (int64_t j = column; j < column + width; ++j) {
      for (int64_t i = std::max(row, j + 1); i < row + height; ++i) c.row(j)[i] = c.row(i)[j];
    }
  });
}

double Compute::Softmax::log_normalizer() const { return largest + portable::log(sum); }

Compute::Softmax Compute::softmax(std::span<float> values) const {
  const int64_t padded = padded_width(std::ssize(values));
  std::fill(values.data() + values.size(), values.data() + padded,
            -std::numeric_limits<float>::infinity());
  Softmax result{};
  kernels_->softmax(values.data(), padded, &result.largest, &result.sum);
  return result;
}

void Compute::for_rows(int64_t rows, const std::function<void(int64_t)>& body) const {
  device_.pool->for_each(parts(rows, kBlockRows), [&](int64_t block, int /*thread*/) {
    const int64_t end = std::min(rows, (block + 1) * kBlockRows);
    for (int64_t row = block * kBlockRows; row < end; ++row) body(row);
  });
}

double Compute::sum_of_squares(const Matrix& matrix) const {
  std::vector<double> sums(matrix.rows());
  for_rows(matrix.rows(), [&](int64_t row) { sums[row] = dot(matrix[row], matrix[row]); });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace tandem::train
