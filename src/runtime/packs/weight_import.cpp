#include "runtime/packs/weight_import.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/float16.h"
#include "runtime/packs/quantize.h"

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
  const IntCoding coding = int_coding(type);
  if (coding.scales != ScaleFormat::f16) {
    for (int64_t group = 0; group < tensor.columns / coding.group; ++group) {
      if (!std::isfinite(coding.scale_of(row, group) + coding.min_of(row, group)))
        fail_damaged(tensor);
    }
    return;
  }
  const int64_t blocks = padded_width(tensor.columns) / coding.block;
  require_finite(tensor, DType::f16, row.scales, blocks);
  require_finite(tensor, DType::f16, row.mins, blocks);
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

// Estimates a stored row's sum of squares. A quantised group's levels span about five times its
// root mean square, so its scale is enough.
float sum_of_squares(DType type, int64_t columns, const IntRow& row) {
  float sum = 0;
  if (!is_quantized(type)) {
    thread_local std::vector<float> values;
    values.resize(columns);
    decode_row(type, reinterpret_cast<const std::byte*>(row.codes), values);
    for (const float value : values) sum += value * value;
    return sum;
  }
  const IntCoding coding = int_coding(type);
  for (int64_t group = 0; group < padded_width(columns) / coding.group; ++group) {
    const float scale = coding.scale_of(row, group);
    sum += scale * scale;
  }
  int lowest = coding.level(0);
  int highest = coding.level((1 << coding.bits) - 1);
  // A table of levels may be in any order.
  for (int code = 0; code < std::min(16, 1 << coding.bits); ++code) {
    lowest = std::min(lowest, coding.level(code));
    highest = std::max(highest, coding.level(code));
  }
  const int span = highest - lowest;
  const float size = static_cast<float>(span) / static_cast<float>(1 << coding.halvings) / 5;
  return sum * static_cast<float>(coding.group) * size * size;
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

Weight& import_matrix(WeightStore& store, const Tensor& tensor, DType target,
                      const MatrixOptions& options) {
  return store.add_matrix(target, tensor.rows, tensor.columns, rows_as(tensor, target), options);
}

Weight& import_measured_matrix(WeightStore& store, const Tensor& tensor, DType target) {
  std::vector<float> squares(tensor.rows);
  const RowSource source = rows_as(tensor, target);
  const auto measure = [&](int64_t row, const IntRow& out) {
    source(row, out);
    squares[row] = sum_of_squares(target, tensor.columns, out);
  };
  Weight& weight =
      store.add_matrix(target, tensor.rows, tensor.columns, measure, {.reads_every_row = true});
  weight.row_squares = std::move(squares);
  return weight;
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
