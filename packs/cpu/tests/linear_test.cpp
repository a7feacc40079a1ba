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
  std::vector<float> row_scales;
  std::vector<uint16_t> indices;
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
      const tandem_weight_tile tile{
          sizeof tile,      index,          from(values),     from(scales), from(mins),
          from(sub_scales), from(sub_mins), from(row_scales), from(indices)};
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
          block == TANDEM_ROTATED_BLOCK && !has_min ? 1 : 0,
          TANDEM_SCALES_F16,
          nullptr,
          0,
          0,
          0,
          0};
}

const tandem_weight kCodings[] = {
    coding(8, 128, 32, 32),      coding(4, 8, 32, 32),       coding(4, 0, 32, 32, true),
    coding(5, 16, 32, 32),       coding(5, 0, 32, 32, true), coding(4, 0, 32, 32, false, kLevels),
    coding(2, 0, 256, 16, true), coding(3, 4, 256, 16),      coding(4, 0, 256, 32, true),
    coding(5, 0, 256, 32, true), coding(6, 32, 256, 16),     coding(4, 0, 256, 32, false, kLevels),
    coding(8, 128, 64, 64),      coding(6, 32, 64, 64),      coding(5, 16, 64, 64),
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

// Starts from int_matrix(), and reads its scales and mins in another format.
Matrix affine_matrix(int bits, int block, tandem_scale_format format, std::mt19937& random) {
  Matrix m = int_matrix(coding(bits, 0, block, block, true), random);
  m.weight.scale_format = format;
  const bool has_zeros =
      format == TANDEM_SCALES_F16_AND_ZERO || format == TANDEM_SCALES_BF16_AND_ZERO;
  const auto widen = [&](uint16_t high, uint16_t low) -> double {
    if (format == TANDEM_SCALES_F16 || format == TANDEM_SCALES_F16_AND_ZERO) return f16_value(high);
    return std::bit_cast<float>(uint32_t{high} << 16 | (format == TANDEM_SCALES_F32 ? low : 0));
  };
  for (uint16_t& min : m.mins) min = has_zeros ? random() % (1 << bits) : min;
  for (size_t i = 0; i < m.values.size(); ++i) {
    const uint16_t low = m.mins[i / block];
    const double scale = widen(m.scales[i / block], low);
    const double min = has_zeros                     ? scale * low
                       : format == TANDEM_SCALES_F32 ? scale * (1 << (bits - 1))
                                                     : widen(low, 0);
    m.meaning[i] = scale * m.values[i] - min;
    m.size[i] = std::abs(scale * m.values[i]) + std::abs(min);
  }
  return m;
}

Matrix e4m3_matrix(std::mt19937& random) {
  static constexpr int8_t kNarrow[16] = {-16, -9, -7, -5, -4, -3, -2, -1, 0, 1, 2, 3, 6, 8, 12, 15};
  Matrix m = int_matrix(coding(4, 0, 32, 16, false, kNarrow, 1), random);
  m.weight.scale_format = TANDEM_SCALES_E4M3_GROUPS;
  for (int row = 0; row < kChannels; ++row)
    m.row_scales.push_back(std::normal_distribution<float>()(random));
  for (int8_t& scale : m.sub_scales) scale = static_cast<int8_t>(random() % 127);
  for (size_t i = 0; i < m.values.size(); ++i) {
    const int exponent = m.sub_scales[i / 16] / 8;
    const int mantissa = m.sub_scales[i / 16] % 8;
    const float group = exponent == 0 ? std::ldexp(static_cast<float>(mantissa), -9)
                                      : std::ldexp(static_cast<float>(8 + mantissa), exponent - 10);
    const double scale = m.row_scales[i / m.weight.columns] * group;
    m.meaning[i] = scale * kNarrow[m.values[i]] / 2;
    m.size[i] = std::abs(m.meaning[i]);
  }
  return m;
}

Matrix codebook_matrix(const tandem_codebook& book, std::mt19937& random) {
  static constexpr int8_t kNarrow[16] = {-64, 63,  -7, 1,  9, 25, 43, 0,
                                         63,  -64, 7,  -1, 8, 62, -5, 3};
  const int columns = book.point_columns;
  const int group = columns == 8 ? 16 : 32;
  Matrix m = int_matrix(coding(4, 0, 256, group, false, kNarrow, 3), random);
  m.weight.codebook = &book;
  for (int64_t i = 0; i < std::ssize(m.values); ++i) {
    if (i % columns == 0) m.indices.push_back(random() % (1 << book.index_bits));
    int8_t& sub_scale = m.sub_scales[i / group];
    if (i % group == 0) {
      sub_scale = i % book.sub_scale_columns == 0 ? static_cast<int8_t>(random() % 16 * 2 + 1)
                                                  : m.sub_scales[i / group - 1];
    }
    const uint32_t code = book.points[m.indices.back()] >> (i % 4 * 8 + i % columns / 4 * 4) & 15;
    m.values[i] = code | (book.has_signs != 0 ? random() & 8 : 0);
    m.meaning[i] = f16_value(m.scales[i / 256]) * sub_scale * kNarrow[m.values[i]] / 8;
    m.size[i] = std::abs(m.meaning[i]);
  }
  return m;
}

// These are like IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS and IQ3_S. The last is as small as
// they are, but has no spare bits.
const std::vector<tandem_codebook>& codebooks() {
  const auto points = [](uint32_t mask) {
    std::mt19937 random(mask);
    std::vector<uint32_t> all(4096);
    for (uint32_t& point : all) point = random() & mask;
    return all;
  };
  static const std::vector<uint32_t> kWhole = points(0xFFFFFFFF);
  static const std::vector<uint32_t> kEight = points(0x33333333);
  static const std::vector<uint32_t> kFour = points(0x07070707);
  static const std::vector<uint32_t> kWider = points(0x77777777);
  constexpr uint32_t kSize = sizeof(tandem_codebook);
  static const std::vector<tandem_codebook> kBooks{
      {kSize, 12, 8, 0, 32, kWhole.data()}, {kSize, 12, 8, 0, 16, kWhole.data()},
      {kSize, 8, 8, 1, 32, kEight.data()},  {kSize, 9, 8, 1, 16, kEight.data()},
      {kSize, 10, 8, 1, 16, kEight.data()}, {kSize, 8, 4, 1, 32, kFour.data()},
      {kSize, 9, 4, 1, 32, kFour.data()},   {kSize, 9, 8, 1, 32, kWider.data()}};
  return kBooks;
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
  all.push_back(affine_matrix(2, 128, TANDEM_SCALES_F16_AND_ZERO, random));
  all.push_back(affine_matrix(3, 64, TANDEM_SCALES_F16, random));
  all.push_back(affine_matrix(4, 128, TANDEM_SCALES_BF16_AND_ZERO, random));
  all.push_back(affine_matrix(6, 64, TANDEM_SCALES_BF16, random));
  all.push_back(affine_matrix(8, 32, TANDEM_SCALES_F32, random));
  all.push_back(e4m3_matrix(random));
  for (const tandem_codebook& book : codebooks()) all.push_back(codebook_matrix(book, random));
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
    std::vector<int> counts{1, 2, 15, 21, 67};
    // Rotated weights have a kernel for each of the first few counts.
    for (int rows = 3; m.weight.rotated != 0 && rows <= 13; ++rows) counts.push_back(rows);
    for (const int rows : counts) {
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
  tandem_weight scaled = coding(4, 0, 32, 32, true);
  scaled.scale_format = TANDEM_SCALES_E4M3_GROUPS + 1;
  EXPECT_EQ(pack->weight_bytes(&scaled), 0);
  tandem_codebook book = codebooks().front();
  book.index_bits = 13;
  tandem_weight indexed = coding(4, 0, 256, 16, false, kLevels);
  indexed.codebook = &book;
  EXPECT_EQ(pack->weight_bytes(&indexed), 0);
}

}  // namespace
}  // namespace tandem::cpu
