#include "runtime/graph/layer_state.h"

namespace tandem {

const tandem_kv_layer& add_kv_layer(StateLayout& state, tandem_type type, int heads, int head_dim,
                                    int window) {
  tandem_kv_layer& layer =
      state.keep(tandem_kv_layer{sizeof(tandem_kv_layer), type, 0, heads, head_dim, 0});
  const int64_t bytes = state.held_heads(heads) * tandem_kv_head_bytes(&layer);
  if (window > 0) {
    state.add_windowed(bytes, window, layer.lane, layer.offset);
  } else {
    layer.offset = state.add_paged(bytes);
  }
  return layer;
}

int64_t kv_bytes(const tandem_kv_layer& layer) {
  return layer.heads * tandem_kv_head_bytes(&layer);
}

const tandem_entry_layer& add_entry_layer(StateLayout& state, tandem_type type, int heads,
                                          int key_dim, int value_dim) {
  tandem_entry_layer& layer = state.keep(
      tandem_entry_layer{sizeof(tandem_entry_layer), type, 0, heads, key_dim, value_dim, 0});
  layer.offset = state.add_paged(heads * tandem_entry_bytes(&layer) * kPagePositions);
  return layer;
}

const tandem_index_layer& add_index_layer(StateLayout& state, tandem_type type,
                                          const IndexShape& shape) {
  tandem_index_layer& layer =
      state.keep(tandem_index_layer{sizeof(tandem_index_layer), type, 0, shape.dim,
                                    shape.key_positions, shape.block_keys, shape.local_blocks});
  layer.offset = state.add_paged(tandem_index_page_bytes(&layer));
  return layer;
}

const tandem_delta_layer& add_delta_layer(StateLayout& state, const DeltaShape& shape) {
  tandem_delta_layer& layer = state.keep(abi_struct<tandem_delta_layer>());
  layer.key_heads = shape.key_heads;
  layer.value_heads = shape.value_heads;
  layer.key_dim = shape.key_dim;
  layer.value_dim = shape.value_dim;
  layer.tiled = shape.tiled;
  state.add_recurrent(CacheGroup::Kind::state, shape.value_heads, tandem_delta_state_bytes(&layer),
                      layer.states);
  state.add_recurrent(CacheGroup::Kind::log, shape.value_heads, tandem_delta_log_bytes(&layer),
                      layer.logs);
  return layer;
}

const tandem_conv_layer& add_conv_layer(StateLayout& state, int channels, int taps) {
  tandem_conv_layer& layer = state.keep(abi_struct<tandem_conv_layer>());
  layer.taps = taps;
  const int slots = (channels - 1) / TANDEM_CONV_CHANNELS + 1;
  state.add_recurrent(CacheGroup::Kind::state, slots, tandem_conv_state_bytes(&layer),
                      layer.states);
  state.add_recurrent(CacheGroup::Kind::log, slots, tandem_conv_log_bytes(), layer.logs);
  return layer;
}

const tandem_scan_layer& add_scan_layer(StateLayout& state, const ScanShape& shape) {
  tandem_scan_layer& layer = state.keep(abi_struct<tandem_scan_layer>());
  layer.heads = shape.heads;
  layer.head_dim = shape.head_dim;
  layer.groups = shape.groups;
  layer.state_dim = shape.state_dim;
  layer.shortest_step = shape.shortest_step;
  state.add_recurrent(CacheGroup::Kind::state, shape.heads, tandem_scan_state_bytes(&layer),
                      layer.states);
  state.add_recurrent(CacheGroup::Kind::log, shape.heads, tandem_scan_log_bytes(&layer),
                      layer.logs);
  return layer;
}

}  // namespace tandem
