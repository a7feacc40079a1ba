#pragma once

#include <vector>

#include "models/vision/tower_builder.h"
#include "runtime/exec/batch.h"

namespace tandem::vision {

// Rows of floats that the host has made for a graph.
struct HostMatrix {
  HostMatrix(int64_t rows, int64_t columns) : width(columns), values(rows * columns) {}

  [[nodiscard]] float* row(int64_t index) { return &values[index * width]; }
  [[nodiscard]] Rows rows() const {
    return {values.data(), static_cast<int>(std::ssize(values) / width), width, width};
  }

  int64_t width;
  std::vector<float> values;
};

// A tile's patches, in the order of the body's rows: by segment, then by token, then within it.
class Patches {
 public:
  Patches(const TowerConfig& config, int token_rows, int token_columns);

  [[nodiscard]] int count() const { return static_cast<int>(places_.size()); }
  // A patch's last two coordinates are its row and its column.
  [[nodiscard]] std::span<const RowPlace> places() const { return places_; }

  // These two are the body's inputs.
  [[nodiscard]] HostMatrix pixels(const Image& tile) const;
  [[nodiscard]] HostMatrix positions() const;
  // Turns the body's rows into one for each token, in reading order.
  [[nodiscard]] HostMatrix merged(const Rows& body) const;

 private:
  void add_segment(int top, int left, int side);

  const TowerConfig& config_;
  int rows_;  // These two count tokens.
  int columns_;
  std::vector<RowPlace> places_;
};

}  // namespace tandem::vision
