#include "train/compute.h"

#include <gmock/gmock.h>

#include <cmath>

#include "support/packs.h"
#include "train/random.h"

namespace tandem::train {
namespace {

Matrix noise(int64_t rows, int64_t width, uint64_t seed) {
  Matrix matrix(rows, width);
  std::ranges::fill(matrix.with_padding(), NAN);
  Random random(Purpose::synthetic, {seed});
  for (int64_t row = 0; row < rows; ++row) {
    std::ranges::fill(matrix[row], 0.0F);
    random.add_noise(matrix[row], 1);
  }
  return matrix;
}

double element(View view, int64_t row, int64_t column) {
  return view.data[row * view.row_stride + column * view.column_stride];
}

std::vector<float> values_of(const Matrix& matrix) {
  std::vector<float> values;
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    values.insert(values.end(), matrix[row].begin(), matrix[row].end());
  }
  return values;
}

TEST(Compute, MultipliesAsDefinedWithTheSameBitsOnEveryPackAndThreadCount) {
  // Past one block in depth and in columns, and with a tail at every level.
  for (const auto& [rows, depth, columns] : {std::array{103, 259, 37}, {14, 5, 419}, {1, 1, 1}}) {
    for (const int turned : {0, 1, 2, 3}) {
      const Matrix a = turned % 2 == 0 ? noise(rows, depth, 1) : noise(depth, rows, 1);
      const Matrix b = turned / 2 == 0 ? noise(depth, columns, 2) : noise(columns, depth, 2);
      const View left = turned % 2 == 0 ? a.view() : a.view().transposed();
      const View right = turned / 2 == 0 ? b.view() : b.view().transposed();
      const Into into = turned == 1 ? Into::add : Into::replace;
      std::vector<std::vector<float>> results;
      for (const PackPtr& pack : testing::usable_packs()) {
        ASSERT_NE(pack->api().multiply, nullptr);
        ThreadPool pool(static_cast<int>(results.size() + 1));
        const Matrix c = noise(rows, columns, 3);
        Compute({{pack}, &pool}).multiply(left, right, c.view(), into, 0.5F);
        results.push_back(values_of(c));
      }
      EXPECT_THAT(results, ::testing::Each(results.front()));

      const Matrix before = noise(rows, columns, 3);
      for (int64_t at = 0; at < rows * columns; at += 7) {
        const int64_t row = at / columns;
        double sum = into == Into::add ? before[row][at % columns] : 0;
        for (int k = 0; k < depth; ++k) {
          sum += 0.5 * element(left, row, k) * element(right, k, at % columns);
        }
        ASSERT_NEAR(results.front()[at], sum, 2e-5) << turned << " " << at;
      }
    }
  }
}

TEST(Compute, ASymmetricProductIsTheWholeOne) {
  ThreadPool pool(2);
  const Compute compute({{testing::fastest_pack()}, &pool});
  const Matrix x = noise(401, 9, 1);
  const Matrix half(401, 401);
  const Matrix whole(401, 401);
  compute.multiply_symmetric(x.view(), x.view().transposed(), half.view(), Into::replace);
  compute.multiply(x.view(), x.view().transposed(), whole.view(), Into::replace);
  EXPECT_EQ(values_of(half), values_of(whole));
}

TEST(Compute, SoftmaxIsAccurateWhereExpWouldOverflowAndGivesMaskedValuesNothing) {
  for (const PackPtr& pack : testing::usable_packs()) {
    ThreadPool pool(1);
    const Matrix row(1, 37);
    double total = 0;
    for (int i = 0; i < 37; ++i) {
      row[0][i] = i == 5 ? -INFINITY : 90 + 0.25F * static_cast<float>(i);
      total += std::exp(double{row[0][i]});
    }
    EXPECT_NEAR(Compute({{pack}, &pool}).softmax(row[0]).log_normalizer(), std::log(total), 1e-6);
    EXPECT_EQ(row[0][5], 0);
    EXPECT_NEAR(row[0][36], std::exp(99.0) / total, 1e-7);
  }
}

}  // namespace
}  // namespace tandem::train
