// DFlash. Every layer's keys and values for the context come straight from the target's taps. One
// pass over a block, the newest token and then mask tokens, fills in all of the masks.

#include "models/draft/draft_layers.h"

namespace tandem {
namespace {

Graph record_context(const Draft& draft) {
  ModelBuilder& m = draft.m;
  const TransformerConfig& c = draft.config.layers;
  const Value angles = rope_table(m, c.rope);
  const Value context = rms_norm(m, fuse_taps(draft), "hidden_norm", c.norm);
  for (int i = 0; i < c.layers; ++i) cache_draft_keys(draft, i, context, angles);
  return m.finish_graph();
}

Graph record_block(const Draft& draft) {
  ModelBuilder& m = draft.m;
  const TransformerConfig& c = draft.config.layers;
  const Value angles = rope_table(m, c.rope);
  Value x = m.graph().embed_tokens(draft.embedding);
  for (int i = 0; i < c.layers; ++i) {
    const bool causal = c.windows[i] > 0 && !draft.config.sliding_window_non_causal;
    const Mask mask{causal ? TANDEM_MASK_CAUSAL_BLOCK : TANDEM_MASK_BLOCK, c.windows[i]};
    const Value h = rms_norm(m.layer(i), x, kAttentionNorm, c.norm);
    x = finish_draft_layer(draft, i, x, draft_attention(draft, i, h, angles, mask));
  }
  offer_draft_logits(draft, x);
  return m.finish_graph();
}

}  // namespace

DraftGraphs record_dflash(const Draft& draft) {
  return {record_context(draft), record_block(draft)};
}

}  // namespace tandem
