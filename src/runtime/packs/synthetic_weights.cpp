#include "runtime/packs/synthetic_weights.h"

#include <cmath>
#include <cstring>

#include "base/float16.h"
#include "base/mix.h"

namespace tandem {
namespace {

class Stream {
 public:
  Stream(uint64_t seed, uint64_t index) : key_(mix(mix(seed) + index)) {}

  uint64_t bits() { return mix(key_ + ++count_); }
  float between(float low, float high) {
    return low + (high - low) * static_cast<float>(bits() >> 40) * 0x1p-24F;
  }

 private:
  uint64_t key_;
  uint64_t count_ = 0;
};

void fill_floats(DType type, int64_t columns, float size, Stream& random, uint8_t* out) {
  for (int64_t i = 0; i < columns; ++i) {
    const float value = random.between(-size, size);
    if (type == DType::f32) {
      std::memcpy(out + 4 * i, &value, 4);
    } else {
      const uint16_t half = type == DType::f16 ? float_to_f16(value) : float_to_bf16(value);
      std::memcpy(out + 2 * i, &half, 2);
    }
  }
}

// Replaces the codes with a codebook's points, but for their signs.
void fill_points(const IntCoding& coding, int64_t columns, Stream& random, const IntRow& out) {
  const Codebook& book = *coding.codebook;
  for (int64_t at = 0; at < columns / book.point_columns; ++at) {
    out.indices[at] = static_cast<uint16_t>(random.bits() >> (64 - book.index_bits));
    uint8_t* codes = out.codes + at * book.point_columns;
    for (int i = 0; i < book.point_columns; ++i)
      codes[i] = book.code(out.indices[at], i) | (book.has_signs ? codes[i] & 8 : 0);
  }
  for (int64_t group = 0; group < columns / coding.group; ++group) {
    const int64_t first = group - group % (book.sub_scale_columns / coding.group);
    out.sub_scales[group] = static_cast<int8_t>((out.sub_scales[first] & 31) | 1);
  }
}

// Changes f16 scales and mins to the coding's own format.
void reformat_scales(const IntCoding& coding, int64_t columns, Stream& random, const IntRow& out) {
  if (coding.scales == ScaleFormat::e4m3_groups) {
    *out.row_scale = f16_to_float(out.scales[0]);
    for (int64_t group = 0; group < columns / coding.group; ++group)
      out.sub_scales[group] = static_cast<int8_t>(random.bits() % 0x7F);
    return;
  }
  const bool has_zeros =
      coding.scales == ScaleFormat::f16_and_zero || coding.scales == ScaleFormat::bf16_and_zero;
  for (int64_t block = 0; block < columns / coding.block; ++block) {
    if (coding.scales != ScaleFormat::f16_and_zero)
      out.scales[block] = float_to_bf16(f16_to_float(out.scales[block]));
    out.mins[block] = has_zeros ? static_cast<uint16_t>(random.bits() >> (64 - coding.bits))
                                : float_to_bf16(f16_to_float(out.mins[block]));
  }
}

void fill_ints(const IntCoding& coding, int64_t columns, float size, Stream& random,
               const IntRow& out) {
  const uint64_t mask = ((uint64_t{1} << coding.bits) - 1) * 0x0101010101010101;
  for (int64_t i = 0; i < columns; i += 8) {
    const uint64_t codes = random.bits() & mask;
    std::memcpy(out.codes + i, &codes, sizeof codes);
  }
  const bool two_level = coding.block != coding.group;
  const float unit = two_level ? size / 32 : size;
  const auto levels =
      std::ldexp(1.0F, (coding.levels != nullptr ? 7 : coding.bits - 1) - coding.halvings);
  for (int64_t block = 0; block < columns / coding.block; ++block) {
    out.scales[block] = float_to_f16(random.between(-unit, unit) / levels);
    out.mins[block] = float_to_f16(random.between(-unit, unit));
  }
  for (int64_t group = 0; two_level && group < columns / coding.group; ++group) {
    out.sub_scales[group] = static_cast<int8_t>(random.between(-64, 64));
    out.sub_mins[group] = static_cast<int8_t>(random.between(0, 64));
  }
  if (coding.codebook != nullptr) fill_points(coding, columns, random, out);
  if (coding.scales != ScaleFormat::f16) reformat_scales(coding, columns, random, out);
}

}  // namespace

const Weight& SyntheticWeights::matrix(DType type, int64_t rows, int64_t columns, int heads) {
  return store_.add_matrix(type, rows, columns, next_rows(type, columns), {.heads = heads});
}

const Weight& SyntheticWeights::stack(DType type, int count, int64_t rows, int64_t columns) {
  return store_.add_stack(type, count, rows, columns,
                          [&](int /*index*/) { return next_rows(type, columns); });
}

RowSource SyntheticWeights::next_rows(DType type, int64_t columns) {
  const float size = 2 / std::sqrt(static_cast<float>(columns));
  return [=, seed = ++seed_](int64_t row, const IntRow& out) {
    Stream random(seed, row);
    if (is_quantized(type)) {
      fill_ints(int_coding(type), columns, size, random, out);
    } else {
      fill_floats(type, columns, size, random, out.codes);
    }
  };
}

const Vector& SyntheticWeights::vector(int64_t size, float low, float high) {
  Stream random(++seed_, 0);
  std::vector<float> values(size);
  for (float& value : values) value = random.between(low, high);
  return store_.add_vector(values);
}

}  // namespace tandem
