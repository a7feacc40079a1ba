// TANDEM_OP_ENTRY_WRITE and TANDEM_OP_INDEX_WRITE: round a row to its cache's format, and store it.

#include <new>

#include "entry_span.h"
#include "index_scores.h"

namespace tandem::cpu {
namespace sparse {
namespace {

void write_entries(const tandem_op& op, const tandem_step& step, int row) {
  const tandem_entry_layer& layer = entry_layer_of(op);
  const int64_t values = padded(layer.value_dim);
  const int64_t both = values + padded(layer.key_dim);
  for (int head = 0; head < layer.heads; ++head) {
    const float* key = row_of(op.inputs[0], row) + head * layer.key_dim;
    const float* value = row_of(op.inputs[1], row) + head * layer.value_dim;
    std::byte* entry = entry_at(layer, step, step.row_pages[row], head, step.positions[row]);
    if (layer.type == TANDEM_ROTATED_Q8) {
      auto* codes = reinterpret_cast<int8_t*>(entry);
      store(entry + both, EntryScales{round_key(value, layer.value_dim, codes),
                                      round_key(key, layer.key_dim, codes + values),
                                      {}});
    } else {
      store_floats(value, layer.value_dim, layer.type, entry);
      store_floats(key, layer.key_dim, layer.type, entry + values * value_bytes(layer.type));
    }
  }
}

void write_index_key(const tandem_op& op, const tandem_step& step, int row) {
  const tandem_index_layer& layer = index_layer_of(op);
  if ((step.positions[row] + 1) % layer.key_positions != 0) return;
  const IndexPage shape(layer);
  const int slot = step.positions[row] % kPagePositions / layer.key_positions;
  std::byte* page = page_at(step, step.row_pages[row], layer.offset);
  alignas(kCacheLine) std::byte key[kMaxHeadDim * sizeof(float)];
  if (layer.type == TANDEM_ROTATED_Q8) {
    const float scale =
        round_key(row_of(op.inputs[0], row), layer.dim, reinterpret_cast<int8_t*>(key));
    for (int at = 0; at < padded(layer.dim); at += 4)
      store(key + at, load<uint32_t>(key + at) ^ kByteOffsets);
    std::byte* scales = page + shape.scales_at();
    store(scales + slot * sizeof(float), scale);
    // Pages are saved and sent whole, so no earlier holder's data may stay in the padding.
    if (slot == 0)
      std::fill(scales + shape.keys * sizeof(float), page + tandem_index_page_bytes(&layer),
                std::byte{});
  } else {
    store_floats(row_of(op.inputs[0], row), layer.dim, layer.type, key);
  }
  for (int line = 0; line < shape.lines; ++line) {
    std::memcpy(page + (line * shape.keys + slot) * shape.cell_bytes, key + line * shape.cell_bytes,
                shape.cell_bytes);
  }
}

class CacheWrite final : public Kernel {
 public:
  using WriteRow = void (*)(const tandem_op&, const tandem_step&, int row);

  CacheWrite(const tandem_op& op, WriteRow write) : Kernel(op), write_(write) {}

  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int /*phase*/) const override {
    return ceil_div(step.rows, kRows);
  }

  void run(const tandem_task& task) const override {
    const int first = static_cast<int>(task.index) * kRows;
    for (int row = first; row < std::min(task.step->rows, first + kRows); ++row)
      write_(op_, *task.step, row);
  }

 private:
  static constexpr int kRows = 16;

  WriteRow write_;
};

}  // namespace
}  // namespace sparse

Kernel* prepare_entry_write(const tandem_op& op) {
  if (!sparse::offers(sparse::entry_layer_of(op))) return nullptr;
  return new (std::nothrow) sparse::CacheWrite(op, sparse::write_entries);
}

Kernel* prepare_index_write(const tandem_op& op) {
  if (!sparse::offers(sparse::index_layer_of(op))) return nullptr;
  return new (std::nothrow) sparse::CacheWrite(op, sparse::write_index_key);
}

}  // namespace tandem::cpu
