#pragma once

#include <functional>

#include "runtime/exec/op_sequence.h"
#include "train/matrix.h"

namespace tandem::train {

// How a product joins what is in its place.
enum class Into : uint8_t { replace, add };

// The threads, and the dense kernels of the best pack that has them. No result depends on how many
// threads there are, or on which CPU pack it is.
class Compute {
 public:
  static constexpr int64_t kBlockRows = 32;

  explicit Compute(const Device& device);

  [[nodiscard]] const Device& device() const { return device_; }

  // c = scale * a * b, on all the threads.
  void multiply(View a, View b, View c, Into into, float scale = 1) const;
  // The same where the result is known to be symmetric, for little more than half of the work.
  void multiply_symmetric(View a, View b, View c, Into into, float scale = 1) const;

  // For the task of a pool's `thread`.
  void multiply_here(int thread, View a, View b, View c, Into into, float scale = 1) const;

  struct Softmax {
    float largest;
    float sum;  // Of exp(value - largest).

    [[nodiscard]] double log_normalizer() const;
  };
  // In place. The memory after the values is overwritten, up to their padded width.
  Softmax softmax(std::span<float> values) const;

  // Calls body(row) for every row. One thread takes those of a block, in order.
  void for_rows(int64_t rows, const std::function<void(int64_t)>& body) const;

  // Of all its values.
  [[nodiscard]] double sum_of_squares(const Matrix& matrix) const;

 private:
  Device device_;
  const tandem_pack* kernels_;
  Matrix scratch_;  // A row for each thread.
};

}  // namespace tandem::train
