// EAGLE-3. The row at position t joins token t with the target's taps at t - 1, and predicts token
// t + 1. Past the target's last position, its own state from the row before stands in for the taps.

#include "models/draft/draft_layers.h"

namespace tandem {
namespace {

// Records one pass. The graph's tap is the hidden state for the next row.
Graph record_row(const Draft& draft, Value x) {
  ModelBuilder& m = draft.m;
  Recorder& g = m.graph();
  const DraftConfig& config = draft.config;
  const TransformerConfig& c = config.layers;
  const Value angles = rope_table(m, c.rope);

  for (int i = 0; i < c.layers; ++i) {
    const Scope layer = m.layer(i);
    Value h = rms_norm(layer, i == 0 ? g.embed_tokens(draft.embedding) : x, kAttentionNorm, c.norm);
    if (i == 0) {
      const Value state = rms_norm(layer, x, "hidden_norm", c.norm);
      h = g.concatenate(h, state);
      if (config.norm_before_residual) x = state;
    }
    Mask mask = Mask::last(c.windows[i]);
    mask.skips_first = true;
    x = finish_draft_layer(draft, i, x, draft_attention(draft, i, h, angles, mask));
  }
  const Value normalised = offer_draft_logits(draft, x);
  g.tap(config.norm_output ? normalised : x);
  return m.finish_graph();
}

}  // namespace

DraftGraphs record_eagle3(const Draft& draft) {
  Graph first = record_row(draft, fuse_taps(draft));
  return {std::move(first),
          record_row(draft, draft.m.graph().input(draft.config.layers.hidden_size))};
}

}  // namespace tandem
