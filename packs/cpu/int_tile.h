#pragma once

// How a tile of quantised weights lies in memory, and how it is unpacked into registers.
//
// Each `block` columns of a tile have a header:
//   f16 scales[32 channels], f16 mins[32]
//   int8 sub_scales[groups][32], int8 sub_mins[groups][32]
// leaving out what the coding lacks. Each 32 columns, a part, have `bits` planes of
// [32 channels][4 bytes]. A part is eight steps of four columns. A byte of a plane packs the same
// column of several steps: first come the planes of the codes' low 2, 4 or 8 bits, then those of
// the bits above.
//
// A core reads several streams faster than one. So a weight holds the first plane of every part of
// every tile, then every second plane, and so on, and last the headers.

#include "layout.h"

namespace tandem::cpu {

// The fields of tandem_weight that choose a layout.
struct Coding {
  int bits;
  int zero_point;
  int block;
  int group;
  bool has_min = false;
  bool has_levels = false;
  bool rotated = false;
};

inline constexpr int kSteps = 8;
inline constexpr int kPlaneBytes = kBlock * 4;

// Scales the values by the weight's power of one half, which is exact.
inline void halve(const tandem_weight& weight, float* values, int64_t count) {
  if (weight.halvings == 0) return;
  const float factor = 1 / static_cast<float>(1 << weight.halvings);
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

template <Coding C>
struct IntTile {
  static constexpr int kLowBits = C.bits == 8 ? 8 : C.bits >= 4 ? 4 : 2;
  static constexpr int kHighBits = C.bits - kLowBits;
  static constexpr int kGroups = ceil_div(kBlock, C.group);  // The number of groups in 32 columns.
  static constexpr int kSubScales = C.block == C.group ? 0 : C.block / C.group;

  static constexpr int kMinsAt = kBlock * 2;
  static constexpr int kSubScalesAt = kMinsAt * (C.has_min ? 2 : 1);
  static constexpr int kSubMinsAt = kSubScalesAt + kSubScales * kBlock;
  static constexpr int kHeaderBytes = kSubMinsAt + (C.has_min ? kSubScales * kBlock : 0);
  static constexpr int kParts = C.block / kBlock;

  // The code width that Dot sees. Levels from a lookup table count as 8-bit codes. A rotated
  // input's limited pairs halve each sum, as one bit less would.
  static constexpr int kDotBits = C.has_levels ? 8 : C.rotated ? C.bits - 1 : C.bits;
  static constexpr bool kSigned = kSignedCodes<kDotBits>;
  static constexpr int kDotZero = kSigned ? 0 : C.has_levels ? 128 : C.zero_point;

  // A cursor at one part (32 columns) of a tile.
  struct Place {
    std::byte* header;
    std::byte* planes;
    int64_t stride;  // The bytes from one plane to the next.

    TANDEM_INLINE void next_part() { planes += kPlaneBytes; }
    TANDEM_INLINE void next_header() { header += kHeaderBytes; }
  };

  static int64_t blocks_in(const tandem_weight& weight) {
    return ceil_div(weight.rows, kBlock) * ceil_div(weight.columns, C.block);
  }

  // The stride is skewed so that the planes' streams fall in different cache sets.
  static int64_t plane_stride(const tandem_weight& weight) {
    constexpr int kSkew = 7 * kCacheLine;
    return blocks_in(weight) * kParts * kPlaneBytes + kSkew;
  }

  static int64_t bytes(const tandem_weight& weight) {
    return C.bits * plane_stride(weight) + blocks_in(weight) * kHeaderBytes;
  }

  static Place place_of(const tandem_weight& weight, int64_t tile, int64_t column = 0) {
    auto* data = static_cast<std::byte*>(weight.data);
    const int64_t stride = plane_stride(weight);
    const int64_t part = tile * ceil_div(weight.columns, C.block) * kParts + column / kBlock;
    return {data + C.bits * stride + part / kParts * kHeaderBytes, data + part * kPlaneBytes,
            stride};
  }

  // Zen 4 decodes up to a fifth faster when each stream is prefetched 2 KiB ahead. On Zen 3, which
  // has no 512-bit vectors, prefetching more than a few lines ahead costs up to a quarter of the
  // bandwidth.
  static TANDEM_INLINE void fetch_ahead(const Place& place, int part) {
    constexpr int kPartsAhead = kLanes == 16 ? 16 : 2;
    constexpr int kHeaderShare = kHeaderBytes / kParts;

    unroll<ceil_div(kHeaderShare, kCacheLine)>([&](auto line) TANDEM_INLINED {
      prefetch(place.header, (part + 2 * kPartsAhead) * kHeaderShare + line * kCacheLine);
    });
    unroll<C.bits>([&](auto plane) TANDEM_INLINED {
      const std::byte* stream = place.planes + plane * place.stride;
      prefetch(stream, kPartsAhead * kPlaneBytes);
      prefetch(stream, kPartsAhead * kPlaneBytes + kCacheLine);
    });
  }

  // Where the `Bits` bits of a step lie among their planes.
  template <int Bits>
  struct Field {
    static constexpr uint32_t kMask = ((1U << Bits) - 1) * 0x01010101U;
    static constexpr int plane(int step) { return step * Bits / 8; }
    static constexpr int shift(int step) { return step * Bits % 8; }
  };

  // Packs one channel's 32 codes into its four bytes of each plane.
  static TANDEM_INLINE void write_codes(const uint8_t* codes, const Place& place, int channel) {
    using Low = Field<kLowBits>;
    using High = Field<kHighBits>;
    uint32_t words[C.bits] = {};
    unroll<kSteps>([&](auto step) TANDEM_INLINED {
      auto four = load<uint32_t>(codes + 4 * step);
      if constexpr (C.bits == 8 && kSigned) four ^= 0x80808080U;
      words[Low::plane(step)] |= (four & Low::kMask) << Low::shift(step);
      if constexpr (kHighBits > 0) {
        words[kLowBits + High::plane(step)] |= (four >> kLowBits & High::kMask)
                                               << High::shift(step);
      }
    });
    for (int plane = 0; plane < C.bits; ++plane) {
      store(place.planes + plane * place.stride + channel * 4, words[plane]);
    }
  }

  // A weight's table of levels, in the form that Dot takes.
  struct Levels {
    explicit Levels(const tandem_weight& weight) {
      if constexpr (C.has_levels) {
        for (int i = 0; i < 1 << C.bits; ++i) {
          table[i] = static_cast<uint8_t>(weight.levels[i] + kDotZero);
        }
      }
    }
    uint8_t table[16] = {};
  };

  // 32 columns of one vector of channels, ready for arithmetic.
  struct Unpacked {
    Words codes[kSteps];
    Floats scales[kGroups];
    Floats mins[kGroups];
  };

  static TANDEM_INLINE void unpack(const Place& place, int part, int channel, const Levels& levels,
                                   Unpacked& out) {
    using Low = Field<kLowBits>;
    using High = Field<kHighBits>;
    const std::byte* planes = place.planes + channel * 4;
    const auto plane = [&](int index)
                           TANDEM_INLINED { return load<Words>(planes + index * place.stride); };
    unroll<kSteps>([&](auto step) TANDEM_INLINED {
      Words codes = plane(Low::plane(step)) >> Low::shift(step) & Low::kMask;
      if constexpr (kHighBits > 0) {
        constexpr int kUp = kLowBits - High::shift(step);
        const Words high = plane(kLowBits + High::plane(step));
        codes |= (high << std::max(kUp, 0) >> std::max(-kUp, 0)) & High::kMask << kLowBits;
      }
      if constexpr (C.has_levels) {
        codes = as<Words>(look_up(levels.table, as<Bytes>(codes)));
      } else if constexpr (kSigned && C.bits < 8) {
        codes = as<Words>(as<Bytes>(codes) - static_cast<uint8_t>(C.zero_point));
      }
      out.codes[step] = codes;
    });
    unroll<kGroups>([&](auto group) TANDEM_INLINED {
      const auto factor = [&](int halves_at, int bytes_at) TANDEM_INLINED {
        const Floats base = load_f16(place.header + halves_at + channel * 2);
        if constexpr (kSubScales == 0) return base;
        const std::byte* sub =
            place.header + bytes_at + (part * kGroups + group) * kBlock + channel;
        return base * to_float(load_i8(sub));
      };
      out.scales[group] = factor(0, kSubScalesAt);
      if constexpr (C.has_min) out.mins[group] = factor(kMinsAt, kSubMinsAt);
    });
  }
};

}  // namespace tandem::cpu
