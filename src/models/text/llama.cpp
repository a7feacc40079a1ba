// Llama, and Mistral, which adds a sliding window. GGUF has both as "llama", and Mixtral too.

#include "models/text/llama.h"

#include "models/architectures.h"
#include "models/layers/prediction_head.h"

namespace tandem {
namespace {

constexpr TransformerDefaults kMistralDefaults{.vocab_size = 32000,
                                               .mlp_size = 14336,
                                               .kv_heads = 8,
                                               .context_length = 131072,
                                               .end_token = 2};

}  // namespace

void record_llama(ModelBuilder& m) {
  Config& config = m.config();
  if (config.gguf().integer("expert_count", {0, bounds::kExperts.most}).value_or(0) > 0) {
    record_mixtral(m);
    return;
  }
  const bool is_mistral = config.model_type() == "mistral";
  TransformerConfig c = read_transformer_config(m, is_mistral ? kMistralDefaults : kLlamaDefaults);
  c.attention.qkv_bias = c.attention.output_bias = read_bias(config, "attention_bias");
  c.attention.interleaved_in_gguf = true;
  c.mlp.bias = read_bias(config, "mlp_bias");
  if (is_mistral || config.is_gguf()) set_windows(config, c, read_window(config, c, 4096));
  record_llama_layers(m, c);
}

void record_idefics3(ModelBuilder& m) {
  m.config().allow_only({{"model_type", R"("llama")"}}, "Use one whose language model is a Llama.");
  m.tensors().keep_below("text_model.", "lm_head.");
  record_llama(m);
}

void record_llama_layers(ModelBuilder& m, const TransformerConfig& c, const LayerBlocks& blocks) {
  m.description().draft_base = c;
  const auto record_angles = [&] {
    return blocks.mixer  ? Angles()
           : blocks.axes ? rope_table(m, c.rope, *blocks.axes)
                         : rope_table(m, c.rope);
  };
  const auto record_layer = [&](const Scope& layer, int i, const Angles& angles, Value x) {
    Value h = rms_norm(layer, x, blocks.mixer_norm, c.norm);
    x = x +
        (blocks.mixer ? blocks.mixer(layer, i, h) : attention(layer, c.attention_of(i), angles, h));
    h = rms_norm(layer, x, blocks.mlp_norm, c.norm);
    return x + (blocks.mlp ? blocks.mlp(layer, i, h) : gated_mlp(layer, c.mlp_of(i), h));
  };
  const auto head_layer = [&](const Scope& layer, Value x) {
    return record_layer(layer, c.layers - 1, record_angles(), x);
  };
  if (blocks.may_have_head && record_head_instead(m, c, head_layer)) return;

  auto [x, output] = embed(m, c);
  x = with_images(m, x, {blocks.image_layers, blocks.axes.has_value()});
  const Angles angles = record_angles();
  for (int i = 0; i < c.layers; ++i) {
    x = record_layer(m.begin_layer(i, x), i, angles, x);
    if (m.takes_images() && i < blocks.image_layers)
      x = m.graph().add_given(x, int64_t{i + 1} * c.hidden_size);
  }
  lm_head(m, final_norm(m, c, x), output);
}

}  // namespace tandem
