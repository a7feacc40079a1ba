#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tandem {

// Says how a tensor's values are stored. The numbers are GGUF's.
enum class DType : uint8_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq2_xxs = 16,
  iq2_xs = 17,
  iq3_xxs = 18,
  iq1_s = 19,
  iq4_nl = 20,
  iq3_s = 21,
  iq2_s = 22,
  iq4_xs = 23,
  iq1_m = 29,
  bf16 = 30,
  mxfp4 = 39,
  // These are our own, which no file holds: rotated rows, with a scale for each 64 values.
  rotated8 = 248,
  rotated6 = 246,
  rotated5 = 245,
  rotated4 = 244,
};

inline constexpr std::array kAllDTypes{
    DType::f32,     DType::f16,    DType::bf16,   DType::q8_0,    DType::q4_0,  DType::q4_1,
    DType::q5_0,    DType::q5_1,   DType::q2_k,   DType::q3_k,    DType::q4_k,  DType::q5_k,
    DType::q6_k,    DType::iq4_nl, DType::iq4_xs, DType::mxfp4,   DType::iq1_s, DType::iq1_m,
    DType::iq2_xxs, DType::iq2_xs, DType::iq2_s,  DType::iq3_xxs, DType::iq3_s};

inline constexpr std::array kRotatedDTypes{DType::rotated8, DType::rotated6, DType::rotated5,
                                           DType::rotated4};

// The one form in which every quantised type is read, without loss:
//
//   value = (scale * sub_scale) * level(code) / 2^halvings - (min * sub_min)
//
// Each `block` values share an f16 scale and min. In types with blocks of 256, each `group` values
// also share an int8 sub_scale and sub_min; in the others those are 1.
struct IntCoding {
  int bits = 0;  // Codes lie in [0, 2^bits).
  int zero_point = 0;
  int group = 0;  // 16, 32 or 64.
  int block = 0;  // 32, 64 or 256.
  bool has_min = false;
  const int8_t* levels = nullptr;
  int halvings = 0;  // Only without a min. An f16 scale is often too small to be halved exactly.
  bool rotated = false;

  [[nodiscard]] constexpr int level(int code) const {
    return levels != nullptr ? levels[code] : code - zero_point;
  }
};

// Points to the buffers for one row in that form. Arrays that the coding lacks are left alone.
struct IntRow {
  uint8_t* codes;      // [columns]
  uint16_t* scales;    // [columns / block], f16
  uint16_t* mins;      // [columns / block], f16
  int8_t* sub_scales;  // [columns / group]
  int8_t* sub_mins;    // [columns / group]
};

std::string_view dtype_name(DType type);  // Returns a name such as "Q4_K".
std::optional<DType> dtype_from_gguf(uint32_t id);
int block_values(DType type);  // Returns 1 for a type that is not quantised.
bool is_quantized(DType type);
IntCoding int_coding(DType type);  // The type must be quantised.

// `columns` must be a whole number of the type's blocks.
size_t row_bytes(DType type, int64_t columns);

// These read a file's types. Rows need no alignment.
void unpack_row(DType type, const std::byte* row, int64_t columns, const IntRow& out);
void decode_row(DType type, const std::byte* row, std::span<float> out);

}  // namespace tandem
