// TANDEM_OP_KV_WRITE. A warp stores one row's key or value for one head.

#include "heads.h"

namespace tandem::cuda {
namespace {

struct KvStore {
  Heads keys;
  Heads values;
  Cache cache;
  const Step* step;
};

TANDEM_KERNEL(2 * kWarp) store_heads(TANDEM_ARGUMENTS(KvStore) store) {
  const Step step = *store.step;
  const int index = static_cast<int>(blockIdx.x);
  if (index >= step.rows) return;
  const StepRow row = step.row[index];
  const int head = static_cast<int>(blockIdx.y);
  const Side side = warp_index() == 0 ? Side::keys : Side::values;
  const Head source(side == Side::keys ? store.keys : store.values, index, head);

  const int slot = row.position % kWarp;
  const int at = side == Side::keys ? lane_index() * kWarp + slot : slot * kWarp + lane_index();
  char* tile = store.cache.tiles(step, row.table, row.position / kWarp, head, side);
  for (int strip = 0; strip < store.cache.strips; ++strip, tile += store.cache.tile_bytes) {
    const float value = source[strip * kWarp + lane_index()];
    if (store.cache.type == TANDEM_F32) {
      reinterpret_cast<float*>(tile)[at] = value;
    } else if (store.cache.type == TANDEM_F16) {
      reinterpret_cast<uint16_t*>(tile)[at] = to_f16(value);
    } else {
      const Rounded rounded = round_in_warp(value);
      tile[at] = static_cast<char>(rounded.code);
      if (lane_index() == 0) reinterpret_cast<float*>(tile + kTileValues)[slot] = rounded.scale;
    }
  }
}

class KvWrite final : public Kernel {
 public:
  using Kernel::Kernel;

  void queue(const tandem_task& task) const override {
    launch(store_heads, dim3(task.step->rows, op_.kv->heads), 2 * kWarp,
           KvStore{Heads(op_), Heads(op_.inputs[2], op_.head_dim), Cache(*op_.kv),
                   Device::get().step().on_device()});
  }
};

}  // namespace

KernelPtr prepare_kv_write(const tandem_op& op) { return std::make_unique<KvWrite>(op); }

}  // namespace tandem::cuda
