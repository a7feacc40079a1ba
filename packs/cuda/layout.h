#pragma once

// How weights lie in device memory: row after row, so that a warp streams one.
//
// A float row is its padded values. A quantised row is a series of planes, each with an entry for
// every 32 columns, so that neighbouring lanes read neighbouring bytes:
//
//   codes   16 bytes: the nibbles, or the first 16 bytes
//   more    8 bytes of two more bits each, or the other 16 bytes
//   scales  an f16; or an f16 scale and min for each of the weight's own blocks...
//   subs    ...and then an int8 sub-scale and sub-min, for the whole or for each half

#include <cstdint>
#include <optional>
#include <vector>

#include "tandem/kernel_pack.h"

namespace tandem::cuda {

enum class Codes : uint8_t {
  f32,
  f16,
  bf16,
  four,  // Word j has columns 4j to 4j + 3 in its low nibbles, and those plus 16 in its high ones.
  levels,  // Four-bit indices into a table, in the columns' order.
  six,     // Like `four`. In the two words of `more`, byte b has bits 2j, 2j + 1 for column 4j + b.
  eight,   // Signed bytes.
};

enum class Scales : uint8_t { plain, by_block, by_half };

// All that a kernel needs to know of a weight.
struct Layout {
  const char* data;
  int64_t row_bytes;
  uint32_t levels[4];
  int32_t columns;  // The count includes the padding.
  // These are offsets in bytes from the start of a row.
  int32_t more_at;
  int32_t scales_at;
  int32_t subs_at;
  int32_t scale_shift;  // Shifts the index of a block of 32 columns to the index of its scale.
  float zero_point;
  float factor;
  Codes codes;
  Scales scales;
};

std::optional<Layout> layout_of(const tandem_weight& weight);

// Converts the tile's TANDEM_BLOCK rows to their layout on the device.
void repack_tile(const tandem_weight& weight, const tandem_weight_tile& tile,
                 std::vector<uint8_t>& rows);

}  // namespace tandem::cuda
