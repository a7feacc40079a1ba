#pragma once

// Drives a pack through its C ABI alone. The oracles are the ops' definitions, in double.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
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

template <class Block = tandem_q8_block>
const Block& block_at(const tandem_tensor& tensor, int64_t row, int64_t block) {
  const int64_t start = row - row % TANDEM_Q8_CHUNK_ROWS;
  const int64_t rows = std::min<int64_t>(TANDEM_Q8_CHUNK_ROWS, tensor.shape[0] - start);
  const int64_t blocks = padded(tensor.shape[1]) / sizeof(Block::q);
  return static_cast<const Block*>(tensor.data)[start * blocks + block * rows + row - start];
}

// The share of value `from` of a block in value `to` of the rotated block.
inline double rotation(int to, int from) {
  const int negations = std::popcount(static_cast<unsigned>(to & from)) +
                        static_cast<int>(TANDEM_ROTATION_SIGNS >> from & 1);
  return negations % 2 == 0 ? 0.125 : -0.125;
}

double f16_value(uint16_t bits);

std::vector<std::string> pack_files();
std::string pack_name(const ::testing::TestParamInfo<std::string>& info);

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
  const tandem_tensor& quantize(const tandem_tensor& input, uint32_t type = TANDEM_Q8);

  // With emulated AMX, expects that the matrix unit has run since the last call.
  void expect_matrix_products();

  void* library = nullptr;
  const tandem_pack* pack = nullptr;
  std::mt19937 random{7};

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  std::deque<std::vector<Line>> buffers_;
  std::deque<tandem_tensor> tensors_;
  int64_t matrix_products_ = 0;
};

}  // namespace tandem::cpu
