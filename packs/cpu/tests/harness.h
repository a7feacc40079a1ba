#pragma once

// Drives a pack through its C ABI alone. The oracles are the ops' definitions, in double.

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <random>
#include <string>
#include <vector>

#include "tandem/kernel_pack.h"

namespace tandem::cpu {

constexpr int64_t padded(int64_t width) { return (width + 31) / 32 * 32; }

inline float& at(const tandem_tensor& tensor, int64_t row, int64_t column) {
  return static_cast<float*>(tensor.data)[row * padded(tensor.shape[tensor.rank - 1]) + column];
}

const tandem_q8_block& block_at(const tandem_tensor& tensor, int64_t row, int64_t block);

double f16_value(uint16_t bits);

// Runs for each pack, and is skipped for one that this CPU cannot run.
class EachPack : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  // Returns memory filled with NaN, which exposes a kernel that skips a write or reads too much.
  void* memory(int64_t bytes);
  const tandem_tensor& tensor(int64_t rows, int64_t width, uint32_t type = TANDEM_F32);
  const tandem_tensor& random_tensor(int64_t rows, int64_t width, float spread = 1);
  const tandem_tensor& random_vector(int64_t width);

  static tandem_op make_op(tandem_op_kind kind);
  static tandem_step make_step(int rows);

  // Runs the tasks backwards, and returns how many there were in each phase.
  std::vector<int64_t> run(const tandem_op& op, const tandem_step& step);
  const tandem_tensor& quantize(const tandem_tensor& input);

  void* library = nullptr;
  const tandem_pack* pack = nullptr;
  std::mt19937 random{7};

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  std::deque<std::vector<Line>> buffers_;
  std::deque<tandem_tensor> tensors_;
};

}  // namespace tandem::cpu
