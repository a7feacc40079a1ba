#include "runtime/packs/weight_import.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/float16.h"

namespace tandem {
namespace {

constexpr int kBlock = TANDEM_BLOCK;

[[noreturn]] void fail_damaged(const Tensor& tensor) {
  fail(
      "{}: tensor '{}' holds a value that is not a number or is out of range, so the file is "
      "damaged. Download it again.",
      tensor.file.string(), tensor.name);
}

// Infinity and NaN have every bit of their exponent set.
template <class Bits>
void require_finite(const Tensor& tensor, const void* values, int64_t count, Bits exponent) {
  Bits found = 0;
  for (int64_t i = 0; i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(values) + i * sizeof bits, sizeof bits);
    found |= (bits & exponent) == exponent ? 1 : 0;
  }
  if (found != 0) fail_damaged(tensor);
}

void require_finite(const Tensor& tensor, DType type, const void* values, int64_t count) {
  if (type == DType::f32) {
    require_finite(tensor, values, count, uint32_t{0x7F800000});
  } else {
    require_finite<uint16_t>(tensor, values, count, type == DType::f16 ? 0x7C00 : 0x7F80);
  }
}

void check_row(const Tensor& tensor, DType type, const IntRow& row) {
  if (!is_quantized(type)) {
    require_finite(tensor, type, row.codes, tensor.columns);
    return;
  }
  const int64_t blocks = padded_width(tensor.columns) / block_values(type);
  require_finite(tensor, DType::f16, row.scales, blocks);
  require_finite(tensor, DType::f16, row.mins, blocks);
}

// Magnitudes are compared as integers: that vectorises, and NaN comes out largest and spoils the
// block's scale.
float largest_magnitude(const float* values) {
  int32_t largest = 0;
  for (int i = 0; i < kBlock; ++i) {
    largest = std::max(largest, std::bit_cast<int32_t>(values[i]) & 0x7FFFFFFF);
  }
  return std::bit_cast<float>(largest);
}

// Rounds against the scale as it will be stored, which is an f16.
uint16_t round_block(const float* values, float scale, int lowest, int highest,
                     uint8_t* __restrict codes) {
  constexpr float kRounder = 0x1.8p23F;
  const uint16_t stored = float_to_f16(scale);
  const float step = f16_to_float(stored);
  const float inverse = step != 0 ? 1 / step : 0;
  for (int i = 0; i < kBlock; ++i) {
    const auto level = static_cast<int16_t>(std::bit_cast<int32_t>(values[i] * inverse + kRounder));
    codes[i] = static_cast<uint8_t>(std::clamp<int16_t>(level, lowest, highest) - lowest);
  }
  return stored;
}

void quantize_row(std::span<const float> row, DType target, const IntRow& out) {
  for (size_t block = 0; block < row.size() / kBlock; ++block) {
    const float* values = row.data() + block * kBlock;
    uint8_t* codes = out.codes + block * kBlock;
    const float largest = largest_magnitude(values);
    if (target == DType::q8_0) {
      out.scales[block] = round_block(values, largest / 127, -128, 127, codes);
    } else {
      // The levels run from -8 to 7, so the scale's sign is chosen to map the extreme value to -8.
      const bool positive = std::find(values, values + kBlock, largest) != values + kBlock;
      out.scales[block] = round_block(values, largest / (positive ? -8.0F : 8.0F), -8, 7, codes);
    }
  }
}

void convert_row(const Tensor& tensor, const std::byte* source, DType target, const IntRow& out) {
  thread_local std::vector<float> row;
  row.assign(padded_width(tensor.columns), 0);
  decode_row(tensor.type, source, std::span(row).first(tensor.columns));
  if (target == DType::f32) {
    std::memcpy(out.codes, row.data(), row.size() * sizeof(float));
  } else if (target == DType::bf16) {
    for (size_t i = 0; i < row.size(); ++i) {
      const uint16_t half = float_to_bf16(row[i]);
      std::memcpy(out.codes + i * sizeof half, &half, sizeof half);
    }
  } else {
    quantize_row(row, target, out);
  }
}

// The Walsh-Hadamard transform is its own inverse, up to a factor.
void unmix_blocks(std::span<float> row) {
  for (size_t apart = 1; apart < kBlock; apart *= 2) {
    for (size_t i = 0; i < row.size(); ++i) {
      if ((i & apart) != 0) continue;
      const float sum = (row[i] + row[i + apart]) / 2;
      row[i + apart] = (row[i] - row[i + apart]) / 2;
      row[i] = sum;
    }
  }
}

// Reorders a row from [inputs][taps] to [blocks of inputs][taps][kBlock].
template <size_t kValueBytes>
void order_by_blocks(const std::byte* row, int64_t inputs, int taps, uint8_t* out) {
  for (int64_t input = 0; input < inputs; ++input) {
    const int64_t first = input / kBlock * kBlock * taps + input % kBlock;
    for (int tap = 0; tap < taps; ++tap, row += kValueBytes) {
      std::memcpy(out + (first + tap * kBlock) * kValueBytes, row, kValueBytes);
    }
  }
}

}  // namespace

const Weight& import_convolution(WeightStore& store, const Tensor& tensor, int taps) {
  const int64_t inputs = tensor.columns / taps;
  const auto order = tensor.type == DType::f32 ? order_by_blocks<4> : order_by_blocks<2>;
  return store.add_matrix(tensor.type, tensor.rows, padded_width(inputs) * taps,
                          [&](int64_t row, const IntRow& out) {
                            require_finite(tensor, tensor.type, tensor.row(row), tensor.columns);
                            order(tensor.row(row), inputs, taps, out.codes);
                          });
}

const Weight& import_matrix(WeightStore& store, const Tensor& tensor, DType target) {
  return store.add_matrix(target, tensor.rows, tensor.columns, rows_as(tensor, target));
}

const Weight& import_mixed_matrix(WeightStore& store, const Tensor& tensor, DType target) {
  return store.add_matrix(target, tensor.rows, tensor.columns, [&](int64_t row, const IntRow& out) {
    std::vector<float> values = read_vector(tensor, row);
    unmix_blocks(values);
    quantize_row(values, target, out);
    check_row(tensor, target, out);
  });
}

RowSource rows_as(Tensor tensor, DType target) {
  return [tensor = std::move(tensor), target](int64_t row, const IntRow& out) {
    const std::byte* source = tensor.row(row);
    if (target != tensor.type) {
      convert_row(tensor, source, target, out);
    } else if (is_quantized(target)) {
      unpack_row(target, source, tensor.columns, out);
    } else {
      std::memcpy(out.codes, source, row_bytes(target, tensor.columns));
    }
    check_row(tensor, target, out);
  };
}

std::vector<float> read_vector(const Tensor& tensor, int64_t row) {
  std::vector<float> values(tensor.columns);
  decode_row(tensor.type, tensor.row(row), values);
  require_finite(tensor, DType::f32, values.data(), tensor.columns);
  return values;
}

}  // namespace tandem
