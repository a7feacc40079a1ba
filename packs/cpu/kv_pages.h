#pragma once

// Finding and reading the tiles of a KV page, which tandem_kv_layer describes.

#include "float_tile.h"

namespace tandem::cpu {

inline constexpr int kPagePositions = TANDEM_PAGE_POSITIONS;
inline constexpr int kMaxHeadDim = 512;
inline constexpr int kQ8ScalesAt = kBlock * kPagePositions;

enum class Side : uint8_t { keys, values };

inline bool offers(const tandem_kv_layer& kv) {
  return kv.head_dim <= kMaxHeadDim && (kv.type == TANDEM_F32 || kv.type == TANDEM_F16 ||
                                        kv.type == TANDEM_Q8 || kv.type == TANDEM_ROTATED_Q8);
}

// A sequence's pages that hold one layer.
class PageTable {
 public:
  PageTable(const tandem_kv_layer& kv, const tandem_step& step, int sequence)
      : pages_(kv.lane == 0 ? step.page_tables[sequence]
                            : step.lane_tables[sequence] + kv.lane - 1),
        stride_(kv.lane == 0 ? 1 : step.lanes) {}

  // Returns the table of a sequence that has only the listed blocks, of `block_pages` each.
  [[nodiscard]] PageTable of_blocks(const float* blocks, int block_pages) const {
    PageTable table = *this;
    table.blocks_ = blocks;
    table.block_pages_ = block_pages;
    return table;
  }

  int operator[](int index) const {
    if (blocks_ != nullptr)
      index = static_cast<int>(blocks_[index / block_pages_]) * block_pages_ + index % block_pages_;
    return pages_[index * stride_];
  }

 private:
  const int32_t* pages_;
  int64_t stride_;
  const float* blocks_ = nullptr;
  int block_pages_ = 1;
};

inline std::byte* kv_head(const tandem_kv_layer& kv, const tandem_step& step, int page, int head) {
  return static_cast<std::byte*>(step.pages) + page * step.page_bytes + kv.offset +
         head * tandem_kv_head_bytes(&kv);
}

// Returns the tile that holds the 32 dimensions from 32 * strip on.
inline std::byte* kv_tile(const tandem_kv_layer& kv, const tandem_step& step, int page, int head,
                          Side side, int strip) {
  const int64_t tile = (side == Side::values ? ceil_div(kv.head_dim, kBlock) : 0) + strip;
  return kv_head(kv, step, page, head) + tile * tandem_kv_tile_bytes(kv.type);
}

// The parts of one KV head in a page of TANDEM_ROTATED_Q8.
struct RotatedHead {
  // A step is four dimensions of every key, or four positions of a strip of values.
  static constexpr int kStepBytes = 4 * kBlock;

  std::byte* start;
  int dims;  // Padded.

  [[nodiscard]] tandem_rotated_scales& scales() const {
    return *reinterpret_cast<tandem_rotated_scales*>(start);
  }
  [[nodiscard]] std::byte* anchor() const { return start + sizeof(tandem_rotated_scales); }
  [[nodiscard]] std::byte* keys() const {
    return anchor() + ceil_div(dims, kCacheLine) * kCacheLine;
  }
  [[nodiscard]] std::byte* values() const { return keys() + dims * kPagePositions; }
};

// This turns signed bytes into the unsigned ones of keys and anchors, and back.
inline constexpr uint32_t kByteOffsets = 0x80808080;

// Reads a Q8 tile as a panel. Each position has a scale; positions are the lanes of keys and the
// rows of values.
template <Side Which>
struct Q8Panel {
  const std::byte* data;
  int64_t ahead;

  TANDEM_INLINE void fetch(int64_t k) const { prefetch(data, k * (kBlock + 4) + ahead); }

  [[nodiscard]] TANDEM_INLINE Floats at(int64_t k, int vector) const {
    const std::byte* scales = data + kQ8ScalesAt;
    const Floats scale = Which == Side::keys ? load<Floats>(scales + vector * sizeof(Floats))
                                             : splat(load<float>(scales + k * sizeof(float)));
    return to_float(load_i8(data + k * kBlock + vector * kLanes)) * scale;
  }
};

template <tandem_type Type, Side Which>
using KvPanel = std::conditional_t<Type == TANDEM_Q8, Q8Panel<Which>, FloatPanel<Type>>;

}  // namespace tandem::cpu
