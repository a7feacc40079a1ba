#include "formats/dtype.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "base/float16.h"
#include "formats/codebook_blocks.h"

namespace tandem {
namespace {

using namespace blocks;

template <class Block>
void unpack_block(const std::byte* row, int64_t index, Unpacked<Block::kCoding.block>& out) {
  Block block;
  std::memcpy(&block, row + index * sizeof block, sizeof block);
  if constexpr (requires { block.scale; }) out.scale = block.scale;
  block.unpack(out);
}

template <class Block>
void unpack_blocks(const std::byte* row, int64_t columns, IntRow out) {
  constexpr IntCoding kCoding = Block::kCoding;
  constexpr int kGroups = kCoding.block / kCoding.group;
  for (int64_t b = 0; b < columns / kCoding.block; ++b) {
    Unpacked<kCoding.block> block;
    unpack_block<Block>(row, b, block);
    std::memcpy(out.codes + b * kCoding.block, block.codes, kCoding.block);
    out.scales[b] = block.scale;
    if constexpr (kCoding.has_min) out.mins[b] = block.min;
    if constexpr (kGroups > 1) {
      std::memcpy(out.sub_scales + b * kGroups, block.sub_scales, kGroups);
      if constexpr (kCoding.has_min)
        std::memcpy(out.sub_mins + b * kGroups, block.sub_mins, kGroups);
    }
  }
}

template <class Block>
void decode_blocks(const std::byte* row, std::span<float> out) {
  constexpr IntCoding kCoding = Block::kCoding;
  constexpr int kGroups = kCoding.block / kCoding.group;
  for (size_t b = 0; b < out.size() / kCoding.block; ++b) {
    Unpacked<kCoding.block> block;
    unpack_block<Block>(row, b, block);
    for (int g = 0; g < kGroups; ++g) {
      float scale = f16_to_float(block.scale);
      if constexpr (kGroups > 1) scale *= block.sub_scales[g];
      scale /= 1 << kCoding.halvings;
      float min = 0;
      if constexpr (kCoding.has_min) min = f16_to_float(block.min);
      if constexpr (kCoding.has_min && kGroups > 1) min *= block.sub_mins[g];
      const uint8_t* codes = block.codes + g * kCoding.group;
      float* values = out.data() + b * kCoding.block + g * kCoding.group;
      for (int i = 0; i < kCoding.group; ++i) {
        values[i] = scale * static_cast<float>(kCoding.level(codes[i])) - min;
      }
    }
  }
}

template <float (*kWiden)(uint16_t)>
void decode_halves(const std::byte* row, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    uint16_t half = 0;
    std::memcpy(&half, row + 2 * i, 2);
    out[i] = kWiden(half);
  }
}

void decode_floats(const std::byte* row, std::span<float> out) {
  std::copy_n(row, out.size_bytes(), reinterpret_cast<std::byte*>(out.data()));
}

struct TypeRow {
  DType type;
  std::string_view name;
  size_t block_bytes;
  void (*decode)(const std::byte*, std::span<float>);
  void (*unpack)(const std::byte*, int64_t, IntRow) = nullptr;
  IntCoding coding{.block = 1};
};

template <class Block>
constexpr TypeRow quantized(DType type, std::string_view name) {
  return {type, name, sizeof(Block), decode_blocks<Block>, unpack_blocks<Block>, Block::kCoding};
}

constexpr TypeRow rotated(DType type, std::string_view name, int bits) {
  const IntCoding coding{
      .bits = bits, .zero_point = 1 << (bits - 1), .group = 64, .block = 64, .rotated = true};
  return {type, name, 8 * bits + sizeof(uint16_t), nullptr, nullptr, coding};
}

constexpr std::array kTypes{
    TypeRow{DType::f32, "F32", 4, decode_floats},
    TypeRow{DType::f16, "F16", 2, decode_halves<f16_to_float>},
    TypeRow{DType::bf16, "BF16", 2, decode_halves<bf16_to_float>},
    quantized<BlockQ8Zero>(DType::q8_0, "Q8_0"),
    quantized<BlockQ4Zero>(DType::q4_0, "Q4_0"),
    quantized<BlockQ4One>(DType::q4_1, "Q4_1"),
    quantized<BlockQ5Zero>(DType::q5_0, "Q5_0"),
    quantized<BlockQ5One>(DType::q5_1, "Q5_1"),
    quantized<BlockQ2K>(DType::q2_k, "Q2_K"),
    quantized<BlockQ3K>(DType::q3_k, "Q3_K"),
    quantized<BlockQ4K>(DType::q4_k, "Q4_K"),
    quantized<BlockQ5K>(DType::q5_k, "Q5_K"),
    quantized<BlockQ6K>(DType::q6_k, "Q6_K"),
    quantized<BlockIq4Nl>(DType::iq4_nl, "IQ4_NL"),
    quantized<BlockIq4Xs>(DType::iq4_xs, "IQ4_XS"),
    quantized<BlockMxfp4>(DType::mxfp4, "MXFP4"),
    quantized<BlockIq1S>(DType::iq1_s, "IQ1_S"),
    quantized<BlockIq1M>(DType::iq1_m, "IQ1_M"),
    quantized<BlockIq2Xxs>(DType::iq2_xxs, "IQ2_XXS"),
    quantized<BlockIq2Xs>(DType::iq2_xs, "IQ2_XS"),
    quantized<BlockIq2S>(DType::iq2_s, "IQ2_S"),
    quantized<BlockIq3Xxs>(DType::iq3_xxs, "IQ3_XXS"),
    quantized<BlockIq3S>(DType::iq3_s, "IQ3_S"),
    rotated(DType::rotated8, "rotated q8", 8),
    rotated(DType::rotated6, "rotated q6", 6),
    rotated(DType::rotated5, "rotated q5", 5),
    rotated(DType::rotated4, "rotated q4", 4),
};

const TypeRow& row_of(DType type) {
  for (const TypeRow& row : kTypes) {
    if (row.type == type) return row;
  }
  throw std::logic_error("not a DType");
}

const TypeRow& quantized_row_of(DType type) {
  const TypeRow& row = row_of(type);
  if (row.coding.bits == 0) throw std::logic_error("not a quantised DType");
  return row;
}

}  // namespace

std::optional<DType> dtype_from_gguf(uint32_t id) {
  for (const TypeRow& row : kTypes) {
    if (static_cast<uint32_t>(row.type) == id && !row.coding.rotated) return row.type;
  }
  return std::nullopt;
}

std::string_view dtype_name(DType type) { return row_of(type).name; }

int block_values(DType type) { return row_of(type).coding.block; }

bool is_quantized(DType type) { return row_of(type).coding.bits > 0; }

IntCoding int_coding(DType type) { return quantized_row_of(type).coding; }

size_t row_bytes(DType type, int64_t columns) {
  const TypeRow& row = row_of(type);
  return static_cast<size_t>(columns / row.coding.block) * row.block_bytes;
}

void unpack_row(DType type, const std::byte* row, int64_t columns, const IntRow& out) {
  quantized_row_of(type).unpack(row, columns, out);
}

void decode_row(DType type, const std::byte* row, std::span<float> out) {
  row_of(type).decode(row, out);
}

}  // namespace tandem
