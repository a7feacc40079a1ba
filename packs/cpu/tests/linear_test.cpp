#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "harness.h"

namespace tandem::cpu {
namespace {

constexpr int kChannels = 64;
constexpr int8_t kLevels[16] = {-128, -90, -70, -50, -30, -20, -9,  -1,
                                0,    5,   17,  33,  60,  88,  101, 127};

// A weight's description, its tile arrays for every row, and the values that they stand for.
struct Matrix {
  tandem_weight weight{};
  std::vector<uint8_t> values;
  std::vector<uint16_t> scales;
  std::vector<uint16_t> mins;
  std::vector<int8_t> sub_scales;
  std::vector<int8_t> sub_mins;
  std::vector<double> meaning;
  // The magnitude of each value's terms, which bounds its rounding error.
  std::vector<double> size;

  void write(const tandem_pack& pack, void* memory) {
    weight.data = memory;
    tandem_error error{sizeof error, ""};
    for (uint32_t index = 0; index < kChannels / 32; ++index) {
      const auto from = [&](const auto& all) {
        return all.data() + all.size() * 32 / kChannels * index;
      };
      const tandem_weight_tile tile{sizeof tile,   index,      from(values),
                                    from(scales),  from(mins), from(sub_scales),
                                    from(sub_mins)};
      ASSERT_EQ(pack.write_tile(&weight, &tile, &error), TANDEM_OK);
    }
  }
};

tandem_weight coding(int bits, int zero_point, int block, int group, bool has_min = false,
                     const int8_t* levels = nullptr, int halvings = 0) {
  return {sizeof(tandem_weight),
          TANDEM_INT,
          nullptr,
          kChannels,
          512,
          bits,
          zero_point,
          levels,
          block,
          group,
          has_min,
          0,
          halvings,
          block == TANDEM_ROTATED_BLOCK ? 1 : 0};
}

const tandem_weight kCodings[] = {coding(8, 128, 32, 32),
                                  coding(4, 8, 32, 32),
                                  coding(4, 0, 32, 32, true),
                                  coding(5, 16, 32, 32),
                                  coding(5, 0, 32, 32, true),
                                  coding(4, 0, 32, 32, false, kLevels),
                                  coding(2, 0, 256, 16, true),
                                  coding(3, 4, 256, 16),
                                  coding(4, 0, 256, 32, true),
                                  coding(5, 0, 256, 32, true),
                                  coding(6, 32, 256, 16),
                                  coding(4, 0, 256, 32, false, kLevels),
                                  coding(3, 0, 256, 16, false, kLevels + 4, 3),
                                  coding(8, 128, 64, 64),
                                  coding(6, 32, 64, 64),
                                  coding(5, 16, 64, 64),
                                  coding(4, 8, 64, 64)};

// Channel 0 has only the lowest code and channel 1 the highest, where narrow sums would overflow.
Matrix int_matrix(const tandem_weight& weight, std::mt19937& random) {
  Matrix m;
  m.weight = weight;
  const int highest = (1 << weight.bits) - 1;
  const bool two_level = weight.block != weight.group;
  const auto half = [&] { return static_cast<uint16_t>((random() & 0x8FFF) | 0x2000); };
  for (int64_t i = 0; i < kChannels * weight.columns; ++i) {
    if (i % weight.block == 0) {
      m.scales.push_back(half());
      m.mins.push_back(half());
    }
    if (i % weight.group == 0) {
      m.sub_scales.push_back(static_cast<int8_t>(two_level ? random() : 1));
      m.sub_mins.push_back(static_cast<int8_t>(two_level ? random() : 1));
    }
    const int64_t channel = i / weight.columns;
    const int code = channel == 0   ? 0
                     : channel == 1 ? highest
                                    : static_cast<int>(random() & highest);
    m.values.push_back(code);
    const double level = weight.levels != nullptr ? weight.levels[code] : code - weight.zero_point;
    const double scaled =
        f16_value(m.scales.back()) * m.sub_scales.back() * level / (1 << weight.halvings);
    const double min = weight.has_min != 0 ? f16_value(m.mins.back()) * m.sub_mins.back() : 0;
    m.meaning.push_back(scaled - min);
    m.size.push_back(std::abs(scaled) + std::abs(min));
  }
  return m;
}

Matrix float_matrix(tandem_type type, std::mt19937& random) {
  Matrix m;
  m.weight.size = sizeof m.weight;
  m.weight.type = type;
  m.weight.rows = kChannels;
  m.weight.columns = 160;
  for (int64_t i = 0; i < kChannels * m.weight.columns; ++i) {
    const auto bits = std::bit_cast<uint32_t>(std::normal_distribution<float>()(random));
    // The f16 values reach down to subnormals.
    const uint32_t stored = type == TANDEM_F32    ? bits
                            : type == TANDEM_BF16 ? bits >> 16
                                                  : bits & 0xBFFF;
    for (int byte = 0; byte < (type == TANDEM_F32 ? 4 : 2); ++byte) {
      m.values.push_back(stored >> (8 * byte));
    }
    m.meaning.push_back(type == TANDEM_F16
                            ? f16_value(stored)
                            : std::bit_cast<float>(type == TANDEM_F32 ? stored : stored << 16));
    m.size.push_back(std::abs(m.meaning.back()));
  }
  return m;
}

std::vector<Matrix> every_layout(std::mt19937& random) {
  std::vector<Matrix> all;
  for (const tandem_weight& weight : kCodings) all.push_back(int_matrix(weight, random));
  for (const tandem_type type : {TANDEM_F32, TANDEM_F16, TANDEM_BF16}) {
    all.push_back(float_matrix(type, random));
  }
  return all;
}

double input_value(const tandem_tensor& input, int row, int64_t column) {
  if (input.type == TANDEM_F32) return at(input, row, column);
  if (input.type == TANDEM_ROTATED_Q8) {
    const auto& block = block_at<tandem_rotated_block>(input, row, column / 64);
    return double{block.scale} * block.q[column % 64];
  }
  const tandem_q8_block& block = block_at(input, row, column / 32);
  return double{block.scale} * block.q[column % 32];
}

void expect_product(const Matrix& m, const tandem_tensor& input, const tandem_tensor& output) {
  const int64_t columns = m.weight.columns;
  for (int row = 0; row < input.shape[0]; ++row) {
    std::vector<double> x(columns);
    for (int64_t k = 0; k < columns; ++k) x[k] = input_value(input, row, k);
    for (int channel = 0; channel < kChannels; ++channel) {
      double expected = 0;
      double size = 0;
      for (int64_t k = 0; k < columns; ++k) {
        expected += m.meaning[channel * columns + k] * x[k];
        size += m.size[channel * columns + k] * std::abs(x[k]);
      }
      // The tolerance is a few roundings, each relative to the magnitude of the terms.
      ASSERT_NEAR(at(output, row, channel), expected,
                  8 * std::numeric_limits<float>::epsilon() * size)
          << "type " << m.weight.type << ", " << m.weight.bits << " bits, row " << row
          << ", channel " << channel;
    }
  }
}

TEST_P(EachPack, MultipliesByEveryLayoutAsDefined) {
  for (Matrix& m : every_layout(random)) {
    m.write(*pack, memory(pack->weight_bytes(&m.weight)));
    for (const int rows : {1, 2, 15, 21, 67}) {
      const tandem_tensor& x = random_tensor(rows, m.weight.columns);
      for (int k = 0; k < 64; ++k) at(x, 0, k) = k < 32 ? 3 : -3;  // Every q at its limit.
      for (int k = 0; m.weight.rotated != 0 && k < 64; ++k) at(x, 0, k) = k == 0 ? 3 : 0;
      tandem_op op = make_op(TANDEM_OP_LINEAR);
      op.weights[0] = &m.weight;
      op.inputs[0] = m.weight.type != TANDEM_INT
                         ? &x
                         : &quantize(x, m.weight.rotated != 0 ? TANDEM_ROTATED_Q8 : TANDEM_Q8);
      op.outputs[0] = &tensor(rows, kChannels);
      run(op, make_step(rows));
      expect_product(m, *op.inputs[0], *op.outputs[0]);
    }
    if (m.weight.type == TANDEM_INT && m.weight.group >= 32) expect_matrix_products();
  }
}

TEST_P(EachPack, ReadsEveryLayoutBackWithoutLoss) {
  const int32_t tokens[] = {0, 1, 17, 31, 32, 63};
  for (Matrix& m : every_layout(random)) {
    m.write(*pack, memory(pack->weight_bytes(&m.weight)));
    tandem_op op = make_op(TANDEM_OP_EMBED);
    op.weights[0] = &m.weight;
    op.outputs[0] = &tensor(std::ssize(tokens), m.weight.columns);
    tandem_step step = make_step(std::ssize(tokens));
    step.tokens = tokens;
    run(op, step);
    for (int row = 0; row < step.rows; ++row) {
      for (int64_t k = 0; k < m.weight.columns; ++k) {
        const double* stored = &m.meaning[tokens[row] * m.weight.columns];
        if (m.weight.rotated == 0) {
          ASSERT_EQ(at(*op.outputs[0], row, k), static_cast<float>(stored[k]));
          continue;
        }
        double expected = 0;
        for (int i = 0; i < 64; ++i) expected += rotation(i, k % 64) * stored[k / 64 * 64 + i];
        ASSERT_NEAR(at(*op.outputs[0], row, k), expected, 1e-4);
      }
    }
  }
}

TEST_P(EachPack, HasNoLayoutForAnUnknownCoding) {
  const tandem_weight weight = coding(7, 64, 32, 32);
  EXPECT_EQ(pack->weight_bytes(&weight), 0);
}

}  // namespace
}  // namespace tandem::cpu
