#include "runtime/graph/state_layout.h"

#include <algorithm>

namespace tandem {

int64_t kv_bytes(const tandem_kv_layer& layer) {
  return 2 * layer.heads * padded_width(layer.head_dim) / TANDEM_BLOCK *
         tandem_kv_tile_bytes(layer.type);
}

StateLayout StateLayout::for_draft() const {
  StateLayout draft;
  draft.page_bytes_ = page_bytes_;
  draft.groups_ = groups_;
  return draft;
}

const tandem_kv_layer& StateLayout::add_paged_kv(tandem_type type, int heads, int head_dim) {
  layers_.push_back({sizeof(tandem_kv_layer), type, page_bytes_, heads, head_dim, 0});
  page_bytes_ += kv_bytes(layers_.back());
  return layers_.back();
}

const tandem_kv_layer& StateLayout::add_window_kv(tandem_type type, int heads, int head_dim,
                                                  int window) {
  const tandem_kv_layer layer{sizeof(tandem_kv_layer), type, 0, heads, head_dim, 0};
  return windows_.emplace_back(layer, window).first;
}

const tandem_delta_layer& StateLayout::add_delta(const DeltaShape& shape) {
  auto& layer = deltas_.emplace_back(abi_struct<tandem_delta_layer>());
  layer.key_heads = shape.key_heads;
  layer.value_heads = shape.value_heads;
  layer.key_dim = shape.key_dim;
  layer.value_dim = shape.value_dim;
  layer.tiled = shape.tiled;
  return layer;
}

void StateLayout::place_groups() {
  const int64_t state_bytes = deltas_.empty() ? 0 : tandem_delta_state_bytes(&deltas_.front());
  const int64_t log_bytes = deltas_.empty() ? 0 : tandem_delta_log_bytes(&deltas_.front());
  page_bytes_ = std::max({page_bytes_, state_bytes, log_bytes});
  for (const auto& [layer, window] : windows_) page_bytes_ = std::max(page_bytes_, kv_bytes(layer));

  for (auto& [layer, window] : windows_) {
    if (groups_.empty() || groups_.back().window != window ||
        groups_.back().used_bytes + kv_bytes(layer) > page_bytes_) {
      groups_.push_back({CacheGroup::Kind::window, window, 0});
    }
    layer.lane = std::ssize(groups_);
    layer.offset = groups_.back().used_bytes;
    groups_.back().used_bytes += kv_bytes(layer);
  }
  place_slots(CacheGroup::Kind::state, &tandem_delta_layer::states, state_bytes);
  place_slots(CacheGroup::Kind::log, &tandem_delta_layer::logs, log_bytes);
}

void StateLayout::place_slots(CacheGroup::Kind kind, tandem_slots tandem_delta_layer::* slots,
                              int64_t bytes) {
  const auto first_group = static_cast<int32_t>(groups_.size() + 1);
  int32_t count = 0;
  for (tandem_delta_layer& layer : deltas_) {
    const auto per_page = static_cast<int32_t>(page_bytes_ / bytes);
    layer.*slots = {first_group, count, per_page, static_cast<int32_t>(bytes)};
    for (int head = 0; head < layer.value_heads; ++head) {
      if (count++ % per_page == 0) groups_.push_back({kind, 0, 0});
      groups_.back().used_bytes += bytes;
    }
  }
}

}  // namespace tandem
