#pragma once

// Attention of some queries over one span of entries, which may lie anywhere in the cache.

#include "attention_span.h"
#include "panels.h"

namespace tandem::cpu::sparse {

inline const tandem_entry_layer& entry_layer_of(const tandem_op& op) {
  return *reinterpret_cast<const tandem_entry_layer*>(op.params);
}

inline bool offers(const tandem_entry_layer& layer) {
  return offers(layer.type) && layer.key_dim <= kMaxHeadDim && layer.value_dim <= kMaxHeadDim &&
         layer.reserved == 0;
}

inline std::byte* entry_at(const tandem_entry_layer& layer, const tandem_step& step, int page,
                           int head, int position) {
  const int64_t index = head * kPagePositions + position % kPagePositions;
  return page_at(step, page, layer.offset + index * tandem_entry_bytes(&layer));
}

struct EntryScales {
  float value;
  float key;
  float zeros[2];
};

inline constexpr int kEntryQueries = 64;  // The most that go through a span together.
inline constexpr int kSpanPanels = kSpanPositions / kPanelKeys;

// It lies in a thread's scratch. Each type of cache touches only its own arrays.
class [[gnu::may_alias]] EntrySpan {
 public:
  // With `scores_values`, a score also has the product of a second query with the value.
  void start(const tandem_entry_layer& layer, bool scores_values);
  void set_query(int index, const float* for_keys, const float* for_values, float scale);

  // Overwrites each query's partial with that of the first `count` entries. A query sees
  // seen[query] of them, which must be all unless the cache has bytes.
  void attend(int count, int queries, const int* seen, Strided<float> partials);

  const std::byte* entries[kSpanPositions];

 private:
  static constexpr int kFloatStride = 2 * kMaxHeadDim + 16;

  void score_byte_panel(int panel, int queries);
  void score_float_panel(int panel, int queries);
  void round_weights(int panels, int query, int seen);
  void add_byte_values(int panels, int queries, Strided<float> partials);

  uint32_t type_;
  int key_dim_;
  int value_dim_;
  int values_;        // The padded size of a value, after which the key starts.
  int first_scored_;  // Scores read an entry from here on.
  int end_;
  int64_t entry_bytes_;

  ByteQuery key_queries_[kEntryQueries];
  ByteQuery value_queries_[kEntryQueries];
  alignas(kCacheLine) float dots_[kEntryQueries][kPanelKeys];
  float scores_[kEntryQueries][kScoreStride];
  float value_scales_[kSpanPositions];
  int8_t weights_[kSpanPanels][kEntryQueries][kPanelKeys];
  float factors_[kSpanPanels][kEntryQueries];
  std::byte byte_panel_[2 * kMaxHeadDim * kPanelKeys];

  float float_queries_[kEntryQueries][kFloatStride];
  float float_rows_[kPanelKeys][kFloatStride];
  float float_panel_[2 * kMaxHeadDim][kPanelKeys];
};

}  // namespace tandem::cpu::sparse
