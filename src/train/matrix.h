#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "formats/tensor_file.h"
#include "runtime/packs/pack.h"

namespace tandem::train {

// A view of part of a matrix, which may be transposed.
struct View {
  float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride = 1;

  [[nodiscard]] float* row(int64_t index) const { return data + index * row_stride; }
  [[nodiscard]] View transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  [[nodiscard]] View some_rows(int64_t first, int64_t count) const {
    return {row(first), count, columns, row_stride, column_stride};
  }
  [[nodiscard]] View some_columns(int64_t first, int64_t count) const {
    return {data + first * column_stride, rows, count, row_stride, column_stride};
  }
};

// A matrix of floats, whose rows are padded like the packs' tensors. Copies share the data.
class Matrix {
 public:
  Matrix() = default;
  Matrix(int64_t rows, int64_t width);  // The values are undefined.
  static Matrix zeros(int64_t rows, int64_t width);

  explicit operator bool() const { return data_ != nullptr; }
  [[nodiscard]] int64_t rows() const { return rows_; }
  [[nodiscard]] int64_t width() const { return width_; }

  [[nodiscard]] std::span<float> operator[](int64_t row) const {
    return {data_.get() + row * padded_width(width_), static_cast<size_t>(width_)};
  }
  [[nodiscard]] std::span<float> with_padding() const {
    return {data_.get(), static_cast<size_t>(rows_ * padded_width(width_))};
  }
  [[nodiscard]] View view() const { return {data_.get(), rows_, width_, padded_width(width_)}; }

 private:
  std::shared_ptr<float> data_;
  int64_t rows_ = 0;
  int64_t width_ = 0;
};

TensorWriter::RowSource rows_of(const Matrix& matrix);

float dot(std::span<const float> a, std::span<const float> b);
// to += scale * from
void add_scaled(std::span<float> to, std::span<const float> from, float scale = 1);

// Makes the allocator keep freed memory. Every step frees and allocates the same large blocks, and
// faulting in fresh pages would cost a tenth of its time.
void keep_freed_memory();

}  // namespace tandem::train
