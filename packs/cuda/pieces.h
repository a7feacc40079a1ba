#pragma once

// A piece is the part of a weight's row that one thread reads at once. Each layout has its own
// piece type, which can return its values, or its dot product with the same columns of an input.

#include "layout.h"
#include "rows.h"

namespace tandem::cuda {

template <Codes kCodes>
class FloatPiece {
 public:
  static constexpr int kColumns = 8;

  struct Input {
    __device__ Input(const Rows& rows, int row, int index) {
      const auto* start = reinterpret_cast<const char*>(rows.floats(row));
      for (int half = 0; half < 2; ++half)
        spread(fetch<float4>(start, 2 * index + half), half, values);
    }
    float values[kColumns];
  };

  FloatPiece() = default;
  __device__ FloatPiece(const Layout& /*layout*/, const char* row, int index) {
    if constexpr (kCodes == Codes::f32) {
      for (int half = 0; half < 2; ++half)
        spread(fetch<float4>(row, 2 * index + half), half, values_);
    } else {
      const auto bits = fetch<uint4>(row, index);
      const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const uint32_t half = words[i / 2] >> (i % 2 * 16);
        values_[i] = kCodes == Codes::f16 ? from_f16(half) : from_bf16(half);
      }
    }
  }

  __device__ float operator[](int column) const { return values_[column]; }

  [[nodiscard]] __device__ float add_product(const Input& input, float sum) const {
#pragma unroll
    for (int i = 0; i < kColumns; ++i) sum = fmaf(values_[i], input.values[i], sum);
    return sum;
  }

 private:
  __device__ static void spread(float4 quad, int half, float (&values)[kColumns]) {
    values[4 * half] = quad.x;
    values[4 * half + 1] = quad.y;
    values[4 * half + 2] = quad.z;
    values[4 * half + 3] = quad.w;
  }

  float values_[kColumns];
};

struct Q8Input {
  __device__ Q8Input(const Rows& rows, int row, int index)
      : first(fetch<uint4>(rows.plane(row, 0), index)),
        second(fetch<uint4>(rows.plane(row, 1), index)),
        scale_and_sums(fetch<float4>(rows.plane(row, 2), index)) {}

  uint4 first;  // The first half of the codes.
  uint4 second;
  float4 scale_and_sums;
};

// A piece of a quantised row. Its values are not yet multiplied by the layout's factor.
template <Codes kCodes, Scales kScales>
class IntPiece {
 public:
  static constexpr int kColumns = TANDEM_BLOCK;
  using Input = Q8Input;

  IntPiece() = default;
  __device__ IntPiece(const Layout& layout, const char* row, int index) {
    read_codes(layout, row, index);
    read_scales(layout, row, index);
  }

  __device__ float operator[](int column) const {
    const int half = column / 16;
    const auto code = static_cast<float>(signed_byte(words_[column / 4], column % 4));
    return fmaf(scales_[half], code, -offsets_[half]);
  }

  [[nodiscard]] __device__ float add_product(const Input& input, float sum) const {
    const int first = dot(0, input.first);
    const int second = dot(1, input.second);
    const float4 other = input.scale_and_sums;
    if constexpr (kScales == Scales::by_half) {
      sum = fmaf(scales_[0] * other.x, static_cast<float>(first), sum);
      sum = fmaf(scales_[1] * other.x, static_cast<float>(second), sum);
      return fmaf(-offsets_[0], other.y, fmaf(-offsets_[1], other.z, sum));
    } else {
      sum = fmaf(scales_[0] * other.x, static_cast<float>(first + second), sum);
      return kCodes == Codes::eight ? sum : fmaf(-offsets_[0], other.y + other.z, sum);
    }
  }

 private:
  [[nodiscard]] __device__ int dot(int half, uint4 other) const {
    const uint32_t others[] = {other.x, other.y, other.z, other.w};
    int sum = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sum = __dp4a(static_cast<int>(words_[4 * half + i]), static_cast<int>(others[i]), sum);
    }
    return sum;
  }

  // A byte permutation chooses among eight bytes, so the top bit of each nibble chooses between two
  // permutations.
  __device__ static uint32_t look_up(const Layout& layout, uint32_t nibbles) {
    const uint32_t low = __byte_perm(layout.levels[0], layout.levels[1], nibbles & 0x7777);
    const uint32_t high = __byte_perm(layout.levels[2], layout.levels[3], nibbles & 0x7777);
    return __byte_perm(low, high, 0x3210 | (nibbles & 0x8888) >> 1);
  }

  __device__ void read_codes(const Layout& layout, const char* row, int index) {
    const auto first = fetch<uint4>(row, index);
    uint4 more = make_uint4(0, 0, 0, 0);
    if constexpr (kCodes == Codes::eight) more = fetch<uint4>(row + layout.more_at, index);
    if constexpr (kCodes == Codes::six) {
      const auto bits = fetch<uint2>(row + layout.more_at, index);
      more = make_uint4(bits.x, bits.y, 0, 0);
    }
    const uint32_t firsts[] = {first.x, first.y, first.z, first.w};
    const uint32_t mores[] = {more.x, more.y, more.z, more.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kCodes == Codes::eight) {
        words_[i] = firsts[i];
        words_[4 + i] = mores[i];
      } else if constexpr (kCodes == Codes::levels) {
        words_[2 * i] = look_up(layout, firsts[i]);
        words_[2 * i + 1] = look_up(layout, firsts[i] >> 16);
      } else {
        words_[i] = (firsts[i] & 0x0F0F0F0F) | (mores[0] >> (2 * i) & 0x03030303) << 4;
        words_[4 + i] = (firsts[i] >> 4 & 0x0F0F0F0F) | (mores[1] >> (2 * i) & 0x03030303) << 4;
      }
    }
  }

  __device__ void read_scales(const Layout& layout, const char* row, int index) {
    uint32_t pair = 0;
    uint32_t subs = 0x01010101;
    if constexpr (kScales == Scales::plain) {
      pair = fetch<uint16_t>(row + layout.scales_at, index);
    } else {
      pair = fetch<uint32_t>(row + layout.scales_at, index >> layout.scale_shift);
      subs = kScales == Scales::by_half ? fetch<uint32_t>(row + layout.subs_at, index)
                                        : fetch<uint16_t>(row + layout.subs_at, index);
    }
    const float scale = from_f16(pair);
    const float min = kScales == Scales::plain ? 0 : from_f16(pair >> 16);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int at = kScales == Scales::by_half ? 2 * half : 0;
      scales_[half] = scale * static_cast<float>(signed_byte(subs, at));
      offsets_[half] = fmaf(scales_[half], layout.zero_point,
                            min * static_cast<float>(signed_byte(subs, at + 1)));
    }
  }

  uint32_t words_[8];  // A signed byte for each column.
  // Each half has its own scale and offset. A value is scale * code - offset.
  float scales_[2];
  float offsets_[2];
};

template <Codes kCodes, class Visit>
void with_int_piece(Scales scales, const Visit& visit) {
  if (scales == Scales::plain) return visit(IntPiece<kCodes, Scales::plain>{});
  if (scales == Scales::by_block) return visit(IntPiece<kCodes, Scales::by_block>{});
  visit(IntPiece<kCodes, Scales::by_half>{});
}

// Calls visit with a piece of the layout's type.
template <class Visit>
void with_piece(const Layout& layout, const Visit& visit) {
  switch (layout.codes) {
    case Codes::f32:
      return visit(FloatPiece<Codes::f32>{});
    case Codes::f16:
      return visit(FloatPiece<Codes::f16>{});
    case Codes::bf16:
      return visit(FloatPiece<Codes::bf16>{});
    case Codes::four:
      return with_int_piece<Codes::four>(layout.scales, visit);
    case Codes::levels:
      return with_int_piece<Codes::levels>(layout.scales, visit);
    case Codes::six:
      return with_int_piece<Codes::six>(layout.scales, visit);
    case Codes::eight:
      return visit(IntPiece<Codes::eight, Scales::plain>{});
  }
}

}  // namespace tandem::cuda
