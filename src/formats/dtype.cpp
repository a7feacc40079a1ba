#include "formats/dtype.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "base/float16.h"

namespace tandem {
namespace {

// One block in the common form. Being a local, it aliases nothing, so loops over it vectorise.
template <int kValues>
struct Unpacked {
  uint8_t codes[kValues];
  uint16_t scale;
  uint16_t min;
  int8_t sub_scales[16];
  int8_t sub_mins[16];
};

// Spreads `kRun` bytes of packed `kBits`-bit fields over kRun * 8 / kBits values, lowest field
// first. At `kShift` 0 they start the values; above it they add high bits to them.
template <int kBits, int kRun, int kShift = 0>
void spread(const uint8_t* packed, uint8_t* values) {
  for (int field = 0; field < 8 / kBits; ++field) {
    for (int i = 0; i < kRun; ++i) {
      const uint8_t bits = (packed[i] >> (field * kBits)) & ((1 << kBits) - 1);
      uint8_t& value = values[field * kRun + i];
      value = kShift == 0 ? bits : value | (bits << kShift);
    }
  }
}

// Bit i of the 32 in `packed` becomes bit 4 of code i.
void add_fifth_bits(const uint8_t* packed, uint8_t* codes) {
  for (int i = 0; i < 4; ++i) {
    // Byte n keeps bit n of its copy, and adding 0x7F carries any such bit to the byte's top.
    const uint64_t kept = (packed[i] * 0x0101010101010101ULL) & 0x8040201008040201ULL;
    uint64_t eight = 0;
    std::memcpy(&eight, codes + 8 * i, 8);
    eight |= ((kept + 0x7F7F7F7F7F7F7F7FULL) & 0x8080808080808080ULL) >> 3;
    std::memcpy(codes + 8 * i, &eight, 8);
  }
}

// The eight 6-bit scales and mins of Q4_K and Q5_K.
void unpack_six_bit_pairs(const uint8_t* packed, Unpacked<256>& out) {
  for (int j = 0; j < 4; ++j) {
    out.sub_scales[j] = packed[j] & 63;
    out.sub_mins[j] = packed[j + 4] & 63;
    out.sub_scales[j + 4] = (packed[j + 8] & 15) | (packed[j] >> 6 << 4);
    out.sub_mins[j + 4] = (packed[j + 8] >> 4) | (packed[j + 4] >> 6 << 4);
  }
}

// Each block below has its fields in file order.

struct BlockQ8Zero {
  static constexpr IntCoding kCoding{.bits = 8, .zero_point = 128, .group = 32, .block = 32};
  uint16_t scale;
  uint8_t codes[32];

  void unpack(Unpacked<32>& out) const {
    for (int i = 0; i < 32; ++i) out.codes[i] = codes[i] ^ 0x80;
  }
};

struct BlockQ4Zero {
  static constexpr IntCoding kCoding{.bits = 4, .zero_point = 8, .group = 32, .block = 32};
  uint16_t scale;
  uint8_t codes[16];

  void unpack(Unpacked<32>& out) const { spread<4, 16>(codes, out.codes); }
};

struct BlockIq4Nl : BlockQ4Zero {
  static constexpr IntCoding kCoding{.bits = 4, .group = 32, .block = 32, .non_linear = true};
};

struct BlockQ4One {
  static constexpr IntCoding kCoding{.bits = 4, .group = 32, .block = 32, .has_min = true};
  uint16_t scale;
  uint16_t offset;  // Added, where the common form subtracts.
  uint8_t codes[16];

  void unpack(Unpacked<32>& out) const {
    out.min = offset ^ 0x8000;
    spread<4, 16>(codes, out.codes);
  }
};

struct BlockQ5Zero {
  static constexpr IntCoding kCoding{.bits = 5, .zero_point = 16, .group = 32, .block = 32};
  uint16_t scale;
  uint8_t high[4];
  uint8_t low[16];

  void unpack(Unpacked<32>& out) const {
    spread<4, 16>(low, out.codes);
    add_fifth_bits(high, out.codes);
  }
};

struct BlockQ5One {
  static constexpr IntCoding kCoding{.bits = 5, .group = 32, .block = 32, .has_min = true};
  uint16_t scale;
  uint16_t offset;
  uint8_t high[4];
  uint8_t low[16];

  void unpack(Unpacked<32>& out) const {
    out.min = offset ^ 0x8000;
    spread<4, 16>(low, out.codes);
    add_fifth_bits(high, out.codes);
  }
};

struct BlockQ2K {
  static constexpr IntCoding kCoding{.bits = 2, .group = 16, .block = 256, .has_min = true};
  uint8_t pairs[16];
  uint8_t codes[64];
  uint16_t scale;
  uint16_t min;

  void unpack(Unpacked<256>& out) const {
    out.min = min;
    for (int i = 0; i < 16; ++i) {
      out.sub_scales[i] = pairs[i] & 15;
      out.sub_mins[i] = pairs[i] >> 4;
    }
    for (int half = 0; half < 2; ++half) spread<2, 32>(codes + 32 * half, out.codes + 128 * half);
  }
};

struct BlockQ3K {
  static constexpr IntCoding kCoding{.bits = 3, .zero_point = 4, .group = 16, .block = 256};
  uint8_t high[32];
  uint8_t low[64];
  uint8_t sub_low[8];
  uint8_t sub_high[4];
  uint16_t scale;

  void unpack(Unpacked<256>& out) const {
    uint8_t biased[16];
    spread<4, 8>(sub_low, biased);
    spread<2, 4, 4>(sub_high, biased);
    for (int i = 0; i < 16; ++i) out.sub_scales[i] = biased[i] - 32;
    for (int half = 0; half < 2; ++half) spread<2, 32>(low + 32 * half, out.codes + 128 * half);
    spread<1, 32, 2>(high, out.codes);
  }
};

struct BlockQ4K {
  static constexpr IntCoding kCoding{.bits = 4, .group = 32, .block = 256, .has_min = true};
  uint16_t scale;
  uint16_t min;
  uint8_t pairs[12];
  uint8_t codes[128];

  void unpack(Unpacked<256>& out) const {
    out.min = min;
    unpack_six_bit_pairs(pairs, out);
    for (int i = 0; i < 4; ++i) spread<4, 32>(codes + 32 * i, out.codes + 64 * i);
  }
};

struct BlockQ5K {
  static constexpr IntCoding kCoding{.bits = 5, .group = 32, .block = 256, .has_min = true};
  uint16_t scale;
  uint16_t min;
  uint8_t pairs[12];
  uint8_t high[32];
  uint8_t low[128];

  void unpack(Unpacked<256>& out) const {
    out.min = min;
    unpack_six_bit_pairs(pairs, out);
    for (int i = 0; i < 4; ++i) spread<4, 32>(low + 32 * i, out.codes + 64 * i);
    spread<1, 32, 4>(high, out.codes);
  }
};

struct BlockQ6K {
  static constexpr IntCoding kCoding{.bits = 6, .zero_point = 32, .group = 16, .block = 256};
  uint8_t low[128];
  uint8_t high[64];
  int8_t sub_scales[16];
  uint16_t scale;

  void unpack(Unpacked<256>& out) const {
    std::copy_n(sub_scales, 16, out.sub_scales);
    for (int half = 0; half < 2; ++half) {
      spread<4, 64>(low + 64 * half, out.codes + 128 * half);
      spread<2, 32, 4>(high + 32 * half, out.codes + 128 * half);
    }
  }
};

struct BlockIq4Xs {
  static constexpr IntCoding kCoding{.bits = 4, .group = 32, .block = 256, .non_linear = true};
  uint16_t scale;
  uint16_t sub_high;
  uint8_t sub_low[4];
  uint8_t codes[128];

  void unpack(Unpacked<256>& out) const {
    for (int j = 0; j < 8; ++j) {
      const int low = (sub_low[j / 2] >> (4 * (j % 2))) & 15;
      out.sub_scales[j] = low + 16 * ((sub_high >> (2 * j)) & 3) - 32;
      spread<4, 16>(codes + 16 * j, out.codes + 32 * j);
    }
  }
};

template <class Block>
void unpack_block(const std::byte* row, int64_t index, Unpacked<Block::kCoding.block>& out) {
  Block block;
  std::memcpy(&block, row + index * sizeof block, sizeof block);
  out.scale = block.scale;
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
      float min = 0;
      if constexpr (kCoding.has_min) min = f16_to_float(block.min);
      if constexpr (kCoding.has_min && kGroups > 1) min *= block.sub_mins[g];
      const uint8_t* codes = block.codes + g * kCoding.group;
      float* values = out.data() + b * kCoding.block + g * kCoding.group;
      for (int i = 0; i < kCoding.group; ++i) {
        const int level =
            kCoding.non_linear ? kNonLinearLevels[codes[i]] : codes[i] - kCoding.zero_point;
        values[i] = scale * static_cast<float>(level) - min;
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
};

const TypeRow& row_of(DType type) {
  for (const TypeRow& row : kTypes) {
    if (row.type == type) return row;
  }
  throw std::logic_error("not a DType");
}

const TypeRow& quantized_row_of(DType type) {
  const TypeRow& row = row_of(type);
  if (row.unpack == nullptr) throw std::logic_error("not a quantised DType");
  return row;
}

}  // namespace

std::optional<DType> dtype_from_gguf(uint32_t id) {
  for (const TypeRow& row : kTypes) {
    if (static_cast<uint32_t>(row.type) == id) return row.type;
  }
  return std::nullopt;
}

std::string_view dtype_name(DType type) { return row_of(type).name; }

int block_values(DType type) { return row_of(type).coding.block; }

bool is_quantized(DType type) { return row_of(type).unpack != nullptr; }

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
