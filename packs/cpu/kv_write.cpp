// TANDEM_OP_KV_WRITE: rounds keys and values to the cache's format and stores them in their pages.

#include <new>
#include <numbers>

#include "kv_pages.h"
#include "row_math.h"

namespace tandem::cpu {
namespace {

template <class Value>
void place(const Value* values, std::byte* tile, Side side, int slot) {
  if (side == Side::values) {
    std::memcpy(tile + slot * kBlock * sizeof(Value), values, kBlock * sizeof(Value));
    return;
  }
  for (int i = 0; i < kBlock; ++i) {
    store(tile + (i * kPagePositions + slot) * sizeof(Value), values[i]);
  }
}

// Stores 32 dimensions of one position.
void store_strip(uint32_t type, const float* values, std::byte* tile, Side side, int slot) {
  if (type == TANDEM_F32) {
    place(values, tile, side, slot);
  } else if (type == TANDEM_F16) {
    uint16_t halves[kBlock];
    for (int at = 0; at < kBlock; at += kLanes) store_f16(halves + at, load<Floats>(values + at));
    place(halves, tile, side, slot);
  } else {
    tandem_q8_block block;
    quantize_block(values, block);
    place(block.q, tile, side, slot);
    store(tile + kQ8ScalesAt + slot * sizeof(float), block.scale);
  }
}

// Neighbouring keys share much of their size, such as a bias that RoPE turns slowly. Taking the
// anchor away leaves all eight bits for what tells them apart.
void store_rotated_key(float* key, const RotatedHead& head, int slot) {
  alignas(kCacheLine) int8_t codes[kMaxHeadDim];
  rotate_blocks(key, head.dims);
  if (slot == 0) {
    // Pages are saved and sent whole, so no earlier holder's data may stay in the padding.
    std::fill(head.start + offsetof(tandem_rotated_scales, unused), head.keys(), std::byte{});
    head.scales().anchor = quantize(key, head.dims, Pairs::free, codes).scale;
    for (int at = 0; at < head.dims; at += 4)
      store(head.anchor() + at, load<uint32_t>(codes + at) ^ kByteOffsets);
  }
  const Floats scale = splat(-head.scales().anchor);
  for (int at = 0; at < head.dims; at += kLanes) {
    const Floats anchor = to_float(((load_i8(head.anchor() + at)) & 0xFF) - 128);
    store(key + at, fma(anchor, scale, load<Floats>(key + at)));
  }
  head.scales().keys[slot] = quantize(key, head.dims, Pairs::free, codes).scale;
  for (int at = 0; at < head.dims; at += 4) {
    store(head.keys() + at * kPagePositions + 4 * slot, load<uint32_t>(codes + at) ^ kByteOffsets);
  }
}

// Returns at least log2(x), and at most 0.09 more. A float's bits are nearly its logarithm.
float log2_from_above(float x) {
  return static_cast<float>(std::bit_cast<int32_t>(x)) * 0x1p-23F - (127 - 0.0862F);
}

void store_rotated_value(float* value, const RotatedHead& head, int slot) {
  constexpr float kSmallestScale = 0x1p-40F;
  alignas(kCacheLine) int8_t codes[kMaxHeadDim];
  rotate_blocks(value, head.dims);
  const float least = largest_magnitude(value, head.dims) / 127;
  // Adding the difference carries a NaN or an infinity into the logarithm.
  // NOLINTNEXTLINE(misc-redundant-expression)
  const float log = log2_from_above(kLarger(least, kSmallestScale)) + (least - least);
  const float inverse = exp(splat(-log * std::numbers::ln2_v<float>))[0];
  head.scales().value_logs[slot] = log;
  head.scales().value_inverses[slot] = inverse;
  round_to_bytes(value, head.dims, inverse, codes);

  const int shift = slot % 4 * 8;
  for (int at = 0; at < head.dims; at += kLanes) {
    std::byte* words = head.values() + at / kBlock * kBlock * kPagePositions +
                       slot / 4 * RotatedHead::kStepBytes + at % kBlock * 4;
    const Words byte = (as<Words>(load_i8(codes + at)) & 0xFF) << shift;
    store(words, (load<Words>(words) & ~(0xFFU << shift)) | byte);
  }
}

class KvWrite final : public Kernel {
 public:
  using Kernel::Kernel;

  // A task is one head of about as many rows as a page holds.
  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int /*phase*/) const override {
    return heads_of(op_, op_.kv->heads) * ceil_div(step.rows, kPagePositions);
  }

  void run(const tandem_task& task) const override {
    const tandem_step& step = *task.step;
    const int64_t groups = ceil_div(step.rows, kPagePositions);
    const int head = op_.first_head + static_cast<int>(task.index / groups);
    const int first = static_cast<int>(task.index % groups) * kPagePositions;
    const int end = next_page_start(step, first + kPagePositions);
    for (int row = next_page_start(step, first); row < end; ++row) {
      const int page = page_of(step, row);
      const Range ancestors = ancestors_in_page(step, row);
      for (int each = ancestors.begin; each < ancestors.end; ++each)
        store_row(step, each, head, page);
      store_row(step, row, head, page);
    }
  }

 private:
  // One task takes all of a page's rows, since they depend on its anchor and share cache lines.
  static int next_page_start(const tandem_step& step, int row) {
    const auto follows = [&](int later) {
      return later > 0 && step.positions[later] % kPagePositions != 0 &&
             step.positions[later] == step.positions[later - 1] + 1;
    };
    while (row < step.rows && follows(row)) ++row;
    return std::min(row, step.rows);
  }

  [[nodiscard]] int page_of(const tandem_step& step, int row) const {
    if (op_.kv->lane == 0) return step.row_pages[row];
    return PageTable(*op_.kv, step, sequence_of(step, row))[step.positions[row] / kPagePositions];
  }

  // Returns the rows of this step that come before a branch in its page.
  static Range ancestors_in_page(const tandem_step& step, int row) {
    const int parent = step.parents == nullptr ? -1 : step.parents[row];
    if (parent < 0) return {0, 0};
    return {std::max(step.first_rows[sequence_of(step, parent)],
                     parent + 1 - step.positions[row] % kPagePositions),
            parent + 1};
  }

  void store_row(const tandem_step& step, int row, int head, int page) const {
    const tandem_kv_layer& kv = *op_.kv;
    const int slot = step.positions[row] % kPagePositions;
    const auto dims = static_cast<int>(padded(op_.head_dim));
    alignas(kCacheLine) float key[kMaxHeadDim];
    alignas(kCacheLine) float value[kMaxHeadDim];
    load_head(op_, row, head, key);
    std::fill(std::copy_n(row_of(op_.inputs[2], row) + head * op_.head_dim, op_.head_dim, value),
              value + dims, 0.0F);
    if (kv.type != TANDEM_ROTATED_Q8) {
      for (int strip = 0; strip * kBlock < dims; ++strip) {
        for (const Side side : {Side::keys, Side::values}) {
          store_strip(kv.type, (side == Side::keys ? key : value) + strip * kBlock,
                      kv_tile(kv, step, page, head, side, strip), side, slot);
        }
      }
      return;
    }
    if (const float* divisors = row_of(op_.vectors[1])) {
      for (int i = 0; i < op_.head_dim; ++i) key[i] /= divisors[head * op_.head_dim + i];
    }
    const RotatedHead stored{kv_head(kv, step, page, head), dims};
    store_rotated_key(key, stored, slot);
    store_rotated_value(value, stored, slot);
  }
};

}  // namespace

Kernel* prepare_kv_write(const tandem_op& op) {
  const bool offered =
      offers(*op.kv) && (op.vectors[1] == nullptr || op.kv->type == TANDEM_ROTATED_Q8);
  return offered ? new (std::nothrow) KvWrite(op) : nullptr;
}

}  // namespace tandem::cpu
