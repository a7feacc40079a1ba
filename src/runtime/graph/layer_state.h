#pragma once

#include "runtime/graph/state_layout.h"

// These functions declare the state of ops that keep any. Each descriptor lives as long as its
// layout.
namespace tandem {

// Adds a KV cache of any type that tandem_kv_layer allows. With a sliding `window`, it lies in a
// cache group and drops older positions.
const tandem_kv_layer& add_kv_layer(StateLayout& state, tandem_type type, int heads, int head_dim,
                                    int window = 0);

// Returns the bytes of a layer's keys and values for 32 positions.
int64_t kv_bytes(const tandem_kv_layer& layer);

const tandem_entry_layer& add_entry_layer(StateLayout& state, tandem_type type, int heads,
                                          int key_dim, int value_dim);

// See tandem_index_layer.
struct IndexShape {
  int dim = 0;
  int key_positions = 1;
  int block_keys = 0;
  int local_blocks = 0;
};

const tandem_index_layer& add_index_layer(StateLayout& state, tandem_type type,
                                          const IndexShape& shape);

// The sizes of a Gated DeltaNet layer.
struct DeltaShape {
  int key_heads = 0;
  int value_heads = 0;  // A multiple of key_heads.
  int key_dim = 0;
  int value_dim = 0;
  bool tiled = false;  // The value heads are in GGUF's order.
};

const tandem_delta_layer& add_delta_layer(StateLayout& state, const DeltaShape& shape);

const tandem_conv_layer& add_conv_layer(StateLayout& state, int channels, int taps);

// The sizes of a Mamba-2 layer.
struct ScanShape {
  int heads = 0;  // A multiple of groups.
  int head_dim = 0;
  int groups = 0;
  int state_dim = 0;
  float shortest_step = 0;

  [[nodiscard]] int inner_width() const { return heads * head_dim; }
  [[nodiscard]] int channels() const { return inner_width() + 2 * groups * state_dim; }
};

const tandem_scan_layer& add_scan_layer(StateLayout& state, const ScanShape& shape);

}  // namespace tandem
