#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/dtype.h"

namespace tandem {

struct Packing;

// Says where a matrix or a vector lies in a file, and how to read it. The methods that return
// another placement are views, which a model uses to undo the way that its files store a tensor.
struct Placement {
  enum class Values : uint8_t { stored, plus_one, negative_exp, finite };

  std::string stored_name;
  size_t file = 0;
  uint64_t offset = 0;
  DType type = DType::f32;
  int64_t rows = 0;
  int64_t columns = 0;
  bool is_vector = false;  // A vector has one output per column, and a matrix one per row.
  // If above 0, the file holds the transpose, and consecutive columns are this many values apart.
  int64_t column_stride = 0;
  // If above 0, the file has the outputs in runs of this many, each followed by a run of another
  // tensor's.
  int64_t run = 0;
  // If set, it holds each output's index in the file.
  std::shared_ptr<const std::vector<int64_t>> order = nullptr;
  int interleaved_head = 0;
  Values values = Values::stored;
  // Set if the values are spread over several tensors. `type` is then what reading gives: f32, or
  // the packing's exact type.
  std::shared_ptr<const Packing> packing = nullptr;
  // A part starts at this output of its tensor. Without a packing, `offset` has moved there too.
  int64_t first_row = 0;
  // If set, these are that placement's values as f32, with each head transposed.
  std::shared_ptr<const Placement> turned = nullptr;

  // Returns `count` outputs from index `first` in the file, in runs if `in_runs_of` is not 0.
  [[nodiscard]] Placement part(int64_t first, int64_t count, int64_t in_runs_of = 0) const;
  // Returns the given outputs, in that order. No further part can be taken of the result.
  [[nodiscard]] Placement picked(std::vector<int64_t> outputs) const;
  [[nodiscard]] Placement transposed() const;
  // Transposes each of `heads` runs of rows, whatever their type. No view can be taken of the
  // result.
  [[nodiscard]] Placement heads_transposed(int heads) const;
  // The file interleaves the two rotary halves of each head of `head_dim` outputs.
  [[nodiscard]] Placement interleaved(int head_dim) const;
  // Returns the same values as `row_count` rows.
  [[nodiscard]] Placement reshaped(int64_t row_count) const;
  // These two change each value of a vector: to 1 + x, and to -exp(x).
  [[nodiscard]] Placement plus_one() const;
  [[nodiscard]] Placement negative_exp() const;
  // Turns a vector's infinities into the largest floats.
  [[nodiscard]] Placement finite() const;

  [[nodiscard]] int64_t outputs() const { return is_vector ? columns : rows; }
  // Returns an output's index in the file, counted from `offset`.
  [[nodiscard]] int64_t stored_output(int64_t output) const {
    if (order) return (*order)[output];
    return run == 0 ? output : output + output / run * run;
  }
  [[nodiscard]] int64_t last_stored_output() const;
  // Returns the number of bytes from `offset` to the end of the last value or code.
  [[nodiscard]] uint64_t extent() const;
};

}  // namespace tandem
