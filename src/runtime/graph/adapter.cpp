#include "runtime/graph/adapter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "runtime/graph/weights.h"
#include "runtime/packs/quantize.h"

namespace tandem {
namespace {

constexpr int64_t kStripOutputs = TANDEM_STRIP_OUTPUTS;

// Returns `a` with padded rows, for the input that the slot's weight gets.
std::vector<float> fit_to_input(const LowRank& update, const AdapterSlot& slot) {
  const int64_t columns = slot.weight->columns;
  const int64_t stride = padded_width(columns);
  std::vector<float> fitted(update.rank * stride);
  for (int row = 0; row < update.rank; ++row) {
    const std::span<float> out = std::span(fitted).subspan(row * stride, stride);
    for (int64_t at = 0; at < columns; ++at)
      out[at] = update.a[row * columns + (slot.column_order.empty() ? at : slot.column_order[at])];
    if (slot.weight->rotated != 0) rotate_row(out);
  }
  return fitted;
}

void write_strip_output(std::span<const float> row, uint32_t type, int64_t lane, std::byte* strip) {
  float largest = 0;
  for (const float value : row) largest = std::max(largest, std::abs(value));
  const float scale = type == TANDEM_F32 ? 1 : largest / 127;
  std::memcpy(strip + lane * sizeof scale, &scale, sizeof scale);
  std::byte* values = strip + kStripOutputs * sizeof scale;
  for (int64_t input = 0; input < std::ssize(row); ++input) {
    const int64_t at = input * kStripOutputs + lane;
    if (type == TANDEM_F32) {
      std::memcpy(values + at * sizeof(float), &row[input], sizeof(float));
    } else if (largest > 0) {
      values[at] = static_cast<std::byte>(std::lrint(row[input] / largest * 127));
    }
  }
}

}  // namespace

Adapter::Adapter(std::span<const AdapterSlot> slots,
                 const std::function<LowRank(const AdapterSlot&)>& read) {
  for (const AdapterSlot& slot : slots) {
    const LowRank update = read(slot);
    digest_ = sha256({bytes_of(digest_), bytes_of(std::array{update.rank}), bytes_of(update.a),
                      bytes_of(update.b)});
    tandem_low_rank& entry = table_.emplace_back();
    if (update.rank == 0) continue;
    entry.rank = update.rank;
    entry.type = slot.weight->type == TANDEM_INT ? TANDEM_INT : TANDEM_F32;
    entry.a = add_strips(fit_to_input(update, slot), padded_width(slot.weight->columns),
                         (update.rank + kStripOutputs - 1) / kStripOutputs, entry.type);
    entry.b = add_strips(update.b, update.rank, padded_width(slot.weight->rows) / kStripOutputs,
                         entry.type);
  }
}

const void* Adapter::add_strips(std::span<const float> matrix, int64_t inputs, int64_t strips,
                                uint32_t type) {
  const int64_t strip_bytes = tandem_strip_bytes(type, inputs);
  std::vector<std::byte>& stored = matrices_.emplace_back(strips * strip_bytes);
  for (int64_t output = 0; output < std::ssize(matrix) / inputs; ++output) {
    write_strip_output(matrix.subspan(output * inputs, inputs), type, output % kStripOutputs,
                       stored.data() + output / kStripOutputs * strip_bytes);
  }
  bytes_ += stored.size();
  return stored.data();
}

}  // namespace tandem
