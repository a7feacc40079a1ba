// EAGLE-3. The row at position t joins token t with the target's taps at t - 1, and predicts token
// t + 1. Past the target's last position, its own state from the row before stands in for the taps.

#include "models/draft/draft_parts.h"

namespace tandem {
namespace {

// Its tap is the state for the next row.
void record_row(Recorder& g, DraftParts& w, Value x) {
  const DraftConfig& config = w.config();
  const Value angles = w.rope_table(g);

  for (int layer = 0; layer < config.layers.layers; ++layer) {
    const std::string at = DraftParts::prefix(layer);

    Value h = w.norm(g, at + "input_layernorm", layer == 0 ? w.embed(g) : x);
    if (layer == 0) {
      const Value state = w.norm(g, at + "hidden_norm", x);
      h = g.concatenate(h, state);
      if (config.norm_before_residual) x = state;
    }
    Mask mask = Mask::last(config.layers.windows[layer]);
    mask.skips_first = true;
    x = w.finish_layer(g, layer, x, w.attend(g, layer, h, angles, mask));
  }
  const Value normalised = w.offer_logits(g, x);
  g.tap(config.norm_output ? normalised : x);
}

}  // namespace

DraftGraphs record_eagle3(DraftParts& w) {
  Recorder first;
  record_row(first, w, w.fuse_taps(first));
  Recorder next;
  record_row(next, w, next.input(w.width()));
  return {std::move(first).finish(), std::move(next).finish()};
}

}  // namespace tandem
