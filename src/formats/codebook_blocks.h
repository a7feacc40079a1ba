#pragma once

// The IQ1 to IQ3 types, whose values come eight or four at a time from a codebook. Each value gets
// its own code here, so these types take more space in memory than in a file, and run as fast as
// the others.

#include <bit>

#include "formats/blocks.h"
#include "formats/codebooks.h"

namespace tandem::blocks {

// A code is a codebook point's digit, with a sign bit above it. In IQ1, that is the sign of an
// offset of 1/8.
inline constexpr int8_t kIq1Levels[]{-7, 1, 9, 0, -9, -1, 7, 0};
inline constexpr int8_t kIq2Levels[]{8, 25, 43, 0, -8, -25, -43, 0};
inline constexpr int8_t kIq3XxsLevels[]{4,  12,  20,  28,  36,  44,  52,  62,
                                        -4, -12, -20, -28, -36, -44, -52, -62};
inline constexpr int8_t kIq3SLevels[]{1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};

inline constexpr IntCoding kIq1Coding{
    .bits = 3, .group = 16, .block = 256, .levels = kIq1Levels, .halvings = 3};
inline constexpr IntCoding kIq2Coding{
    .bits = 3, .group = 16, .block = 256, .levels = kIq2Levels, .halvings = 3};

// Writes the codes of one run of eight values. `run` is its index in the block.
template <int kDigitBits>
void spell(uint32_t digits, uint32_t signs, int run, Unpacked<256>& out) {
  for (int i = 0; i < 8; ++i) {
    const uint32_t digit = digits >> (kDigitBits * i) & ((1 << kDigitBits) - 1);
    out.codes[8 * run + i] = digit | (signs >> i & 1) << kDigitBits;
  }
}

// Adds to seven sign bits an eighth, which makes the number of negative signs even.
inline uint32_t with_parity(uint32_t signs) {
  signs &= 127;
  return signs | (std::popcount(signs) & 1) << 7;
}

inline uint32_t word_at(const uint8_t* bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

inline int nibble(const uint8_t* bytes, int index) {
  return bytes[index / 2] >> (index % 2 * 4) & 15;
}

inline int8_t odd_scale(uint32_t stored) { return static_cast<int8_t>(2 * stored + 1); }

struct BlockIq1S {
  static constexpr IntCoding kCoding = kIq1Coding;
  uint16_t scale;
  uint8_t low[32];
  uint16_t extras[8];  // Each holds four runs' high index bits, a scale and the offset's sign.

  void unpack(Unpacked<256>& out) const {
    for (int run = 0; run < 32; ++run) {
      const uint32_t extra = extras[run / 4];
      const uint32_t index = low[run] | (extra >> (run % 4 * 3) & 7) << 8;
      spell<2>(codebook::kIq1[index], (extra >> 15) * 255, run, out);
      out.sub_scales[run / 2] = odd_scale(extra >> 12 & 7);
    }
  }
};

struct BlockIq1M {
  static constexpr IntCoding kCoding = kIq1Coding;
  uint8_t low[32];
  uint8_t extras[16];  // Each nibble holds a run's high index bits and the offset's sign.
  uint16_t scales[4];  // Each holds four 3-bit scales, and a quarter of the block's scale.

  void unpack(Unpacked<256>& out) const {
    out.scale = 0;
    for (int i = 0; i < 4; ++i) out.scale |= scales[i] >> 12 << (4 * i);
    for (int run = 0; run < 32; ++run) {
      const int extra = nibble(extras, run);
      spell<2>(codebook::kIq1[low[run] | (extra & 7) << 8], (extra >> 3) * 255, run, out);
      out.sub_scales[run / 2] = odd_scale(scales[run / 8] >> (run / 2 % 4 * 3) & 7);
    }
  }
};

struct BlockIq2Xxs {
  static constexpr IntCoding kCoding = kIq2Coding;
  uint16_t scale;
  struct {
    uint8_t indices[4];
    uint8_t signs_and_scale[4];
  } fours[8];

  void unpack(Unpacked<256>& out) const {
    for (int run = 0; run < 32; ++run) {
      const uint32_t extra = word_at(fours[run / 4].signs_and_scale);
      spell<2>(codebook::kIq2Xxs[fours[run / 4].indices[run % 4]],
               with_parity(extra >> (run % 4 * 7)), run, out);
      out.sub_scales[run / 2] = odd_scale(extra >> 28);
    }
  }
};

struct BlockIq2Xs {
  static constexpr IntCoding kCoding = kIq2Coding;
  uint16_t scale;
  uint16_t runs[32];  // Each holds a 9-bit index and seven signs.
  uint8_t scales[8];

  void unpack(Unpacked<256>& out) const {
    for (int run = 0; run < 32; ++run) {
      spell<2>(codebook::kIq2Xs[runs[run] & 511], with_parity(runs[run] >> 9), run, out);
      out.sub_scales[run / 2] = odd_scale(nibble(scales, run / 2));
    }
  }
};

struct BlockIq2S {
  static constexpr IntCoding kCoding = kIq2Coding;
  uint16_t scale;
  uint8_t low[32];
  uint8_t signs[32];
  uint8_t high[8];
  uint8_t scales[8];

  void unpack(Unpacked<256>& out) const {
    for (int run = 0; run < 32; ++run) {
      const int index = low[run] | (high[run / 4] >> (run % 4 * 2) & 3) << 8;
      spell<2>(codebook::kIq2S[index], signs[run], run, out);
      out.sub_scales[run / 2] = odd_scale(nibble(scales, run / 2));
    }
  }
};

struct BlockIq3Xxs {
  static constexpr IntCoding kCoding{
      .bits = 4, .group = 32, .block = 256, .levels = kIq3XxsLevels, .halvings = 2};
  uint16_t scale;
  uint8_t indices[64];
  uint8_t signs_and_scales[8][4];

  void unpack(Unpacked<256>& out) const {
    const auto point = [&](int at) { return codebook::kIq3Xxs[indices[at]]; };
    for (int run = 0; run < 32; ++run) {
      const uint32_t extra = word_at(signs_and_scales[run / 4]);
      spell<3>(point(2 * run) | point(2 * run + 1) << 12, with_parity(extra >> (run % 4 * 7)), run,
               out);
      out.sub_scales[run / 4] = odd_scale(extra >> 28);
    }
  }
};

struct BlockIq3S {
  static constexpr IntCoding kCoding{.bits = 4, .group = 32, .block = 256, .levels = kIq3SLevels};
  uint16_t scale;
  uint8_t low[64];
  uint8_t high[8];
  uint8_t signs[32];
  uint8_t scales[4];

  void unpack(Unpacked<256>& out) const {
    const auto point = [&](int at) {
      return codebook::kIq3S[low[at] | (high[at / 8] >> (at % 8) & 1) << 8];
    };
    for (int run = 0; run < 32; ++run) {
      spell<3>(point(2 * run) | point(2 * run + 1) << 12, signs[run], run, out);
      out.sub_scales[run / 4] = odd_scale(nibble(scales, run / 4));
    }
  }
};

}  // namespace tandem::blocks
