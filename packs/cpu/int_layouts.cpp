// The layouts for quantised weights: filling them, and reading a row back.

#include "int_matmul.h"
#include "matrix_matmul.h"
#include "rotated_matmul.h"

namespace tandem::cpu {
namespace {

template <Coding C>
struct IntLayout {
  using Tile = IntTile<C>;

  static void write_tile(const tandem_weight& weight, const tandem_weight_tile& tile) {
    const int64_t blocks = ceil_div(weight.columns, C.block);
    auto place = Tile::place_of(weight, tile.index);
    for (int64_t block = 0; block < blocks; ++block, place.next_header()) {
      for (int channel = 0; channel < kBlock; ++channel) {
        const int64_t at = channel * blocks + block;
        store(place.header + channel * 2, tile.scales[at]);
        if constexpr (C.has_min) store(place.header + Tile::kMinsAt + channel * 2, tile.mins[at]);
        for (int sub = 0; sub < Tile::kSubScales; ++sub) {
          std::byte* slot = place.header + sub * kBlock + channel;
          const int64_t source = at * Tile::kSubScales + sub;
          store(slot + Tile::kSubScalesAt, tile.sub_scales[source]);
          if constexpr (C.has_min) store(slot + Tile::kSubMinsAt, tile.sub_mins[source]);
        }
      }
      for (int part = 0; part < Tile::kParts; ++part, place.next_part()) {
        const uint8_t* codes =
            static_cast<const uint8_t*>(tile.values) + block * C.block + part * kBlock;
        for (int channel = 0; channel < kBlock; ++channel) {
          Tile::write_codes(codes + channel * blocks * C.block, place, channel);
        }
      }
    }
  }

  static void read_row(const tandem_weight& weight, int64_t row, float* out) {
    const typename Tile::Levels levels(weight);
    const int lane = static_cast<int>(row % kLanes);
    const int channel = static_cast<int>(row % kBlock) - lane;
    for (int64_t column = 0; column < weight.columns; column += kBlock) {
      typename Tile::Unpacked part{};
      Tile::unpack(Tile::place_of(weight, row / kBlock, column),
                   static_cast<int>(column % C.block) / kBlock, channel, levels, part);
#pragma GCC unroll 1
      for (int i = 0; i < kBlock; ++i) {
        const auto code = static_cast<uint8_t>(part.codes[i / 4][lane] >> (i % 4 * 8));
        const int level = Tile::kSigned ? static_cast<int8_t>(code) : code - Tile::kDotZero;
        out[column + i] = part.scales[i / C.group][lane] * static_cast<float>(level) -
                          part.mins[i / C.group][lane];
      }
    }
    halve(weight, out, padded(weight.columns));
    if constexpr (C.rotated) unrotate_blocks(out, weight.columns);
  }

  static void multiply(const tandem_weight& weight, int64_t tile, const tandem_tensor& input,
                       int first_row, int rows, float* out) {
#ifdef TANDEM_HAS_MATRIX_UNIT
    // A group of 16 columns is too shallow for a matrix unit to gain anything.
    if constexpr (C.group >= kBlock) {
      if (rows >= kMatrixRows) {
        multiply_by_matrices<C>(weight, tile, input, first_row, rows, out);
        return;
      }
    }
#endif
    using Matmul = std::conditional_t<C.rotated, RotatedMatmul<C>, IntMatmul<C>>;
    Matmul::multiply(weight, tile, input, first_row, rows, out);
  }

  static constexpr Layout kLayout{Tile::bytes, write_tile, read_row, multiply};
};

struct Offer {
  Coding coding;
  const Layout* layout;
};

template <Coding C>
constexpr Offer kOffer{C, &IntLayout<C>::kLayout};

constexpr Coding rotated(int bits) {
  return {bits, 1 << (bits - 1), kRotatedBlock, kRotatedBlock, false, false, true};
}

constexpr Offer kOffers[] = {
    // A Coding is {bits, zero point, block, group, has_min, has_levels}.
    kOffer<Coding{8, 128, 32, 32}>,              // Q8_0
    kOffer<Coding{4, 8, 32, 32}>,                // Q4_0
    kOffer<Coding{4, 0, 32, 32, true}>,          // Q4_1
    kOffer<Coding{5, 16, 32, 32}>,               // Q5_0
    kOffer<Coding{5, 0, 32, 32, true}>,          // Q5_1
    kOffer<Coding{4, 0, 32, 32, false, true}>,   // IQ4_NL and MXFP4
    kOffer<Coding{2, 0, 256, 16, true}>,         // Q2_K
    kOffer<Coding{3, 4, 256, 16}>,               // Q3_K
    kOffer<Coding{4, 0, 256, 32, true}>,         // Q4_K
    kOffer<Coding{5, 0, 256, 32, true}>,         // Q5_K
    kOffer<Coding{6, 32, 256, 16}>,              // Q6_K
    kOffer<Coding{4, 0, 256, 32, false, true}>,  // IQ4_XS and IQ3
    kOffer<Coding{3, 0, 256, 16, false, true}>,  // IQ1 and IQ2
    kOffer<rotated(8)>,
    kOffer<rotated(6)>,
    kOffer<rotated(5)>,
    kOffer<rotated(4)>,
};

}  // namespace

const Layout* find_int_layout(const tandem_weight& weight) {
  for (const auto& [coding, layout] : kOffers) {
    if (weight.bits == coding.bits && weight.zero_point == coding.zero_point &&
        weight.block == coding.block && weight.group == coding.group &&
        (weight.has_min != 0) == coding.has_min &&
        (weight.levels != nullptr) == coding.has_levels &&
        (weight.rotated != 0) == coding.rotated &&
        (coding.rotated ? weight.columns : padded(weight.columns)) % coding.block == 0) {
      return layout;
    }
  }
  return nullptr;
}

}  // namespace tandem::cpu
