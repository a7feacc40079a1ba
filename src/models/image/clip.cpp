// CLIP's text encoder: a causal transformer, all of whose positions go to the UNet.

#include "models/image/image_models.h"

namespace tandem {

Value record_clip(Recorder& g, ModelBuilder& m, const ClipConfig& config) {
  const std::string root = m.has("final_layer_norm") ? "" : "text_model.";
  const Extent prompt{1, config.positions};
  const int width = config.width;
  Value x = g.embed_tokens(
      image_table(m, root + "embeddings.token_embedding", config.vocabulary, width), prompt);
  x = x +
      g.embed_positions(
          image_table(m, root + "embeddings.position_embedding", config.positions, width), prompt);

  for (int layer = 0; layer < config.layers; ++layer) {
    const std::string at = indexed(root + "encoder.layers", layer);
    Value h = layer_norm(m, x, at + "layer_norm1", {config.epsilon});
    const Value q = dense(m, h, at + "self_attn.q_proj", width);
    const Value k = dense(m, h, at + "self_attn.k_proj", width);
    const Value v = dense(m, h, at + "self_attn.v_proj", width);
    x = x + dense(m, g.attention(q, k, v, config.heads, Mask::causal()), at + "self_attn.out_proj",
                  width);

    h = dense(m, layer_norm(m, x, at + "layer_norm2", {config.epsilon}), at + "mlp.fc1",
              config.mlp_width);
    h = g.activate(h, config.quick_gelu ? TANDEM_GELU_QUICK : TANDEM_GELU_ERF);
    x = x + dense(m, h, at + "mlp.fc2", width);
  }
  return layer_norm(m, x, root + "final_layer_norm", {config.epsilon});
}

}  // namespace tandem
