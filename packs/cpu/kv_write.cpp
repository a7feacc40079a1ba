// TANDEM_OP_KV_WRITE: rounds keys and values to the cache's format and stores them in their pages.

#include <new>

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

class KvWrite final : public Kernel {
 public:
  using Kernel::Kernel;

  // A task is one head of as many rows as a page holds.
  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int /*phase*/) const override {
    return op_.kv->heads * ceil_div(step.rows, kPagePositions);
  }

  void run(const tandem_task& task) const override {
    const tandem_step& step = *task.step;
    const int64_t groups = ceil_div(step.rows, kPagePositions);
    const int head = static_cast<int>(task.index / groups);
    const int first = static_cast<int>(task.index % groups) * kPagePositions;
    alignas(kCacheLine) float values[kMaxHeadDim];
    for (int row = first; row < std::min(step.rows, first + kPagePositions); ++row) {
      const int page =
          op_.kv->lane == 0
              ? step.row_pages[row]
              : PageTable(*op_.kv, step,
                          sequence_of(step, row))[step.positions[row] / kPagePositions];
      const auto store_side = [&](Side side) {
        for (int strip = 0; strip * kBlock < op_.head_dim; ++strip) {
          store_strip(op_.kv->type, values + strip * kBlock,
                      kv_tile(*op_.kv, step, page, head, side, strip), side,
                      step.positions[row] % kPagePositions);
        }
      };
      load_head(op_, row, head, values);
      store_side(Side::keys);
      // The key's zero padding stays in place.
      std::copy_n(row_of(op_.inputs[2], row) + head * op_.head_dim, op_.head_dim, values);
      store_side(Side::values);
    }
  }
};

}  // namespace

Kernel* prepare_kv_write(const tandem_op& op) {
  return offers(*op.kv) ? new (std::nothrow) KvWrite(op) : nullptr;
}

}  // namespace tandem::cpu
