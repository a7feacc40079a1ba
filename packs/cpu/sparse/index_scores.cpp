#include "index_scores.h"

namespace tandem::cpu::sparse {

void IndexScores::set_query(const tandem_index_layer& layer, int index, const float* values) {
  if (layer.type == TANDEM_ROTATED_Q8) {
    round_query(values, layer.dim, 1, byte_queries_[index]);
    query_scales[index] = byte_queries_[index].scale;
  } else {
    std::copy_n(values, layer.dim, float_queries_[index]);
    query_scales[index] = 1;
  }
}

void IndexScores::score(const tandem_index_layer& layer, const tandem_step& step, int sequence,
                        int first, int end, int queries) {
  const IndexPage shape(layer);
  const bool has_bytes = layer.type == TANDEM_ROTATED_Q8;
  const auto page_of = [&](int key) {
    return page_at(step, step.page_tables[sequence][std::min(key, end - 1) / shape.keys],
                   layer.offset);
  };
  const std::byte* panel = page_of(first);
  const int line_bytes = shape.keys * shape.cell_bytes;
  for (int key = 0; key < kPanelKeys; key += shape.keys) {
    const std::byte* page = page_of(first + key);
    const std::byte* next = page_of(first + key + kPanelKeys);
    for (int at = 0; at <= shape.scales_at() + kCacheLine; at += kCacheLine) prefetch(next, at);
    if (has_bytes)
      std::memcpy(key_scales + key, page + shape.scales_at(), shape.keys * sizeof(float));
    if (shape.keys == kPanelKeys) break;
    // A page has only a part of a panel.
    panel = joined_;
    for (int line = 0; line < shape.lines; ++line) {
      std::memcpy(joined_ + (line * kPanelKeys + key) * shape.cell_bytes, page + line * line_bytes,
                  line_bytes);
    }
  }
  if (has_bytes) {
    score_bytes(panel, 4 * shape.lines, byte_queries_, queries, dots);
    return;
  }
  std::fill_n(key_scales, kPanelKeys, 1.0F);
  load_floats(panel, shape.lines * kPanelKeys, layer.type, float_panel_);
  score_floats(float_panel_, layer.dim, {float_queries_[0], kQueryStride}, queries, dots);
}

}  // namespace tandem::cpu::sparse
