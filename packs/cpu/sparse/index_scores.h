#pragma once

// The products of an indexer's queries with its keys, a panel at a time.

#include "attention_span.h"
#include "panels.h"

namespace tandem::cpu::sparse {

inline const tandem_index_layer& index_layer_of(const tandem_op& op) {
  return *reinterpret_cast<const tandem_index_layer*>(op.params);
}

inline bool offers(const tandem_index_layer& layer) {
  return offers(layer.type) && layer.dim <= kMaxHeadDim && layer.key_positions > 0 &&
         kPagePositions % layer.key_positions == 0 && layer.block_keys % kPanelKeys == 0;
}

// A page's keys are `lines` rows of one cell for each key. A cell is a float, or four bytes.
struct IndexPage {
  explicit IndexPage(const tandem_index_layer& layer)
      : keys(kPagePositions / layer.key_positions),
        cell_bytes(layer.type == TANDEM_F16 ? 2 : 4),
        lines(static_cast<int>(padded(layer.dim)) * value_bytes(layer.type) / cell_bytes) {}

  [[nodiscard]] int scales_at() const { return lines * keys * cell_bytes; }

  int keys;
  int cell_bytes;
  int lines;
};

inline constexpr int kIndexQueries = 128;  // The most that are scored together.

// It lies in a thread's scratch. A product is dots[query][key] * query_scales[query] *
// key_scales[key].
class [[gnu::may_alias]] IndexScores {
 public:
  void set_query(const tandem_index_layer& layer, int index, const float* values);

  // Scores the 32 keys from `first` on. Those from `end` on may have any result.
  void score(const tandem_index_layer& layer, const tandem_step& step, int sequence, int first,
             int end, int queries);

  alignas(kCacheLine) float dots[kIndexQueries][kPanelKeys];
  float query_scales[kIndexQueries];
  float key_scales[kPanelKeys];

 private:
  ByteQuery byte_queries_[kIndexQueries];
  std::byte joined_[kMaxHeadDim * kPanelKeys * sizeof(float)];
  float float_queries_[kIndexQueries][kQueryStride];
  float float_panel_[kMaxHeadDim * kPanelKeys];
};

}  // namespace tandem::cpu::sparse
