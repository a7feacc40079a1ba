#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "harness.h"

namespace tandem::cpu {
namespace {

constexpr int kWidth = 101;  // Prime, so every vector width leaves a tail.

void expect_zero_padding(const tandem_tensor& output) {
  for (int64_t i = output.shape[1]; i < padded(output.shape[1]); ++i)
    EXPECT_EQ(at(output, 0, i), 0);
}

TEST_P(EachPack, NormalisesAsDefined) {
  for (const bool center : {false, true}) {
    tandem_op op = make_op(TANDEM_OP_NORM);
    const tandem_tensor& x = random_tensor(1, kWidth, 0.1F);
    for (int i = 0; i < kWidth; ++i) at(x, 0, i) += 0.2F;
    op.inputs[0] = &x;
    op.outputs[0] = &tensor(1, kWidth);
    op.vectors[0] = &random_vector(kWidth);
    op.vectors[1] = center ? &random_vector(kWidth) : nullptr;
    op.flags = center ? TANDEM_CENTER : 0;
    op.epsilon = 1e-3F;
    run(op, make_step(1));

    const float* values = &at(x, 0, 0);
    const double mean = center ? std::accumulate(values, values + kWidth, 0.0) / kWidth : 0;
    double squares = 0;
    for (int i = 0; i < kWidth; ++i) squares += (values[i] - mean) * (values[i] - mean);
    for (int i = 0; i < kWidth; ++i) {
      const double expected =
          (values[i] - mean) / std::sqrt(squares / kWidth + op.epsilon) * at(*op.vectors[0], 0, i) +
          (center ? at(*op.vectors[1], 0, i) : 0);
      EXPECT_NEAR(at(*op.outputs[0], 0, i), expected, 2e-6);
    }
    expect_zero_padding(*op.outputs[0]);
  }
}

TEST_P(EachPack, ActivationsStayAccurateWhereExpOverflows) {
  for (const tandem_activation activation : {TANDEM_SILU, TANDEM_GELU_TANH}) {
    tandem_op op = make_op(TANDEM_OP_ACTIVATE);
    op.activation = activation;
    op.inputs[0] = &random_tensor(1, 1001, 4);
    op.outputs[0] = &tensor(1, 1001);
    std::ranges::copy(std::vector{0.0F, 88.5F, -88.5F, 200.0F, -200.0F, 1e6F, -1e6F},
                      &at(*op.inputs[0], 0, 0));
    run(op, make_step(1));
    for (int i = 0; i < 1001; ++i) {
      const double x = at(*op.inputs[0], 0, i);
      const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
      const double expected =
          activation == TANDEM_SILU ? x / (1 + std::exp(-x)) : 0.5 * x * (1 + std::tanh(inner));
      EXPECT_NEAR(at(*op.outputs[0], 0, i), expected, 4e-7 * std::abs(expected) + 1e-7) << x;
    }
  }
}

TEST_P(EachPack, RopeTableIsAccurateAMillionPositionsIn) {
  const int32_t positions[] = {0, 1, 4095, 1048575};
  constexpr int kPairs = 37;
  tandem_op op = make_op(TANDEM_OP_ROPE_TABLE);
  op.vectors[0] = &random_vector(kPairs);
  for (int i = 0; i < kPairs; ++i) at(*op.vectors[0], 0, i) = static_cast<float>(std::pow(0.7, i));
  op.outputs[0] = &tensor(std::ssize(positions), 2 * kPairs);
  op.scale = 2;
  tandem_step step = make_step(std::ssize(positions));
  step.positions = positions;
  run(op, step);
  for (int row = 0; row < step.rows; ++row) {
    for (int i = 0; i < kPairs; ++i) {
      const double angle = static_cast<float>(positions[row]) * at(*op.vectors[0], 0, i);
      EXPECT_NEAR(at(*op.outputs[0], row, i), 2 * std::cos(angle), 1e-7);
      EXPECT_NEAR(at(*op.outputs[0], row, kPairs + i), 2 * std::sin(angle), 1e-7);
    }
  }
}

TEST_P(EachPack, QuantisesEachBlockToWithinHalfAStep) {
  const tandem_tensor& x = random_tensor(70, kWidth);
  std::fill_n(&at(x, 1, 0), 32, 0.0F);
  const tandem_tensor& quantized = quantize(x);
  for (int row = 0; row < 70; ++row) {
    for (int b = 0; b < padded(kWidth) / 32; ++b) {
      const tandem_q8_block& block = block_at(quantized, row, b);
      const auto [lowest, highest] = std::ranges::minmax(block.q);
      EXPECT_EQ(std::max<int>(-lowest, highest), row == 1 && b == 0 ? 0 : 127);
      for (int i = 0; i < 32; ++i) {
        EXPECT_NEAR(block.scale * block.q[i], at(x, row, 32 * b + i), 0.5001 * block.scale);
      }
      EXPECT_EQ(block.negated_sum, -std::accumulate(block.q, block.q + 32, 0));
      EXPECT_EQ(block.negated_half_sums[0], -std::accumulate(block.q, block.q + 16, 0));
    }
  }
}

TEST_P(EachPack, RotatesEachBlockAndLimitsItsPairs) {
  const tandem_tensor& x = random_tensor(70, 128);
  const tandem_tensor& quantized = quantize(x, TANDEM_ROTATED_Q8);
  for (int row = 0; row < 70; ++row) {
    for (int b = 0; b < 2; ++b) {
      const auto& block = block_at<tandem_rotated_block>(quantized, row, b);
      int largest = 0;
      for (int i = 0; i < 64; ++i) {
        double expected = 0;
        for (int k = 0; k < 64; ++k) expected += rotation(i, k) * at(x, row, 64 * b + k);
        EXPECT_NEAR(block.scale * block.q[i], expected, 0.5001 * block.scale);
        largest = std::max({largest, std::abs(block.q[i]), std::abs(block.q[i] + block.q[i ^ 1])});
      }
      EXPECT_NEAR(largest, 127, 1);
      EXPECT_EQ(block.negated_sum, -std::accumulate(block.q, block.q + 64, 0));
    }
  }
}

TEST_P(EachPack, QuantisingDoesNotHideANaN) {
  const tandem_tensor& x = random_tensor(1, 64);
  at(x, 0, 21) = std::numeric_limits<float>::quiet_NaN();
  EXPECT_TRUE(std::isnan(block_at(quantize(x), 0, 0).scale));
  EXPECT_TRUE(
      std::isnan(block_at<tandem_rotated_block>(quantize(x, TANDEM_ROTATED_Q8), 0, 0).scale));
}

}  // namespace
}  // namespace tandem::cpu
