#pragma once

#include <functional>

#include "runtime/exec/op_sequence.h"
#include "train/matrix.h"

namespace tandem::train {

// Whether a product replaces the output or is added to it.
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
  // Works like multiply() for a result that is known to be symmetric, with little more than half
  // the work.
  void multiply_symmetric(View a, View b, View c, Into into, float scale = 1) const;

  // Multiplies on the calling thread alone, from within a task that runs on the pool's `thread`.
  void multiply_here(int thread, View a, View b, View c, Into into, float scale = 1) const;

  struct Softmax {
    float largest;
    float sum;  // The sum of exp(value - largest).

    [[nodiscard]] double log_normalizer() const;
  };
  // Works in place. It overwrites the memory after the values, up to their padded width.
  Softmax softmax(std::span<float> values) const;

  // Calls body(row) for every row. One thread takes all the rows of a block, in order.
  void for_rows(int64_t rows, const std::function<void(int64_t)>& body) const;

  [[nodiscard]] double sum_of_squares(const Matrix& matrix) const;

 private:
  Device device_;
  const tandem_pack* kernels_;
  Matrix scratch_;  // It has a row for each thread.
};

}  // namespace tandem::train
