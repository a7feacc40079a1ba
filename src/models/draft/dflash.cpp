// DFlash. Every layer's keys and values for the context come straight from the target's taps. One
// pass over a block, the newest token and then mask tokens, fills in all of the masks.

#include "models/draft/draft_parts.h"

namespace tandem {
namespace {

Graph record_context(DraftParts& w) {
  Recorder g;
  const Value angles = w.rope_table(g);
  const Value context = w.norm(g, "hidden_norm", w.fuse_taps(g));
  for (int layer = 0; layer < w.config().layers.layers; ++layer) w.cache(g, layer, context, angles);
  return std::move(g).finish();
}

Graph record_block(DraftParts& w) {
  const DraftConfig& config = w.config();
  Recorder g;
  const Value angles = w.rope_table(g);
  Value x = w.embed(g);
  for (int layer = 0; layer < config.layers.layers; ++layer) {
    const int window = config.layers.windows[layer];
    const bool causal = window > 0 && !config.sliding_window_non_causal;
    const Mask mask{causal ? TANDEM_MASK_CAUSAL_BLOCK : TANDEM_MASK_BLOCK, window};
    const Value h = w.norm(g, DraftParts::prefix(layer) + "input_layernorm", x);
    x = w.finish_layer(g, layer, x, w.attend(g, layer, h, angles, mask));
  }
  w.offer_logits(g, x);
  return std::move(g).finish();
}

}  // namespace

DraftGraphs record_dflash(DraftParts& w) { return {record_context(w), record_block(w)}; }

}  // namespace tandem
