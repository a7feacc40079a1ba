// Qwen3.5, and Qwen3-Next before it. Most layers are Gated DeltaNet, and the others gate their
// attention. With experts, every token also passes a shared one.

#include "models/text/qwen35.h"

#include "models/architectures.h"
#include "models/layers/delta_net.h"
#include "models/layers/prediction_head.h"

namespace tandem {
namespace {

constexpr TransformerDefaults kQwen35Defaults{.vocab_size = 248320,
                                              .mlp_size = 12288,
                                              .heads = 16,
                                              .kv_heads = 4,
                                              .head_dim = 256,
                                              .context_length = 32768,
                                              .rope_base = 0,
                                              .is_hybrid = true};

// MLX turns a convolution from [channels, 1, taps] to [channels, taps, 1]. It then also adds the 1
// to the norms' gains, and nothing else says so.
bool is_mlx_copy(ModelBuilder& m, int layers) {
  for (int i = 0; i < layers; ++i) {
    const StoredTensor* convolution =
        m.tensors().find(m.layer(i).stored_name("linear_attn.conv1d.weight"));
    if (convolution != nullptr)
      return convolution->shape.size() == 3 && convolution->shape.back() == 1;
  }
  return false;
}

Value gated_attention(const Scope& layer, const AttentionConfig& a, Value angles, Value h) {
  const Qkv qkv = project_qkv(layer, a, h);
  return gate_attention(layer, a, h, self_attention(layer, a, place_qk(layer, a, angles, qkv)));
}

void record_qwen35_layers(ModelBuilder& m, const TransformerConfig& c, const Block& mlp) {
  const std::vector<bool> recurrent = read_recurrent_layers(m.config(), c);
  const DeltaShape delta = read_delta_shape(m.config(), m.info().architecture != "qwen3next");
  m.description().draft_base = c;

  const auto record_layer = [&](const Scope& layer, int i, bool recurs, Value angles, Value x) {
    const Value h = rms_norm(layer, x, kAttentionNorm, c.norm);
    x = x + (recurs ? delta_net(layer, delta, c.norm.epsilon, h)
                    : gated_attention(layer, c.attention_of(i), angles, h));
    return x + mlp(layer, i, rms_norm(layer, x, kPostAttentionNorm, c.norm));
  };
  const auto head_layer = [&](const Scope& layer, Value x) {
    return record_layer(layer, c.layers - 1, false, rope_table(m, c.rope), x);
  };
  if (record_head_instead(m, c, head_layer)) return;

  auto [x, output] = embed(m, c);
  x = with_images(m, x, {.on_grid = true});
  const Value angles = rope_table(m, c.rope, RopeAxes{{11, 11, 10}, true});
  for (int i = 0; i < c.layers; ++i)
    x = record_layer(m.begin_layer(i, x), i, recurrent[i], angles, x);
  lm_head(m, final_norm(m, c, x), output);
}

void record_qwen35_experts(ModelBuilder& m, const TransformerConfig& c, const ExpertsConfig& e) {
  record_qwen35_layers(m, c, qwen35_mixture(m, c, e));
}

}  // namespace

std::vector<bool> read_recurrent_layers(Config& config, const TransformerConfig& c,
                                        std::string_view attending) {
  const int period =
      config.integer({"full_attention_interval", "full_attention_interval"}, bounds::kLayers)
          .value_or(4);
  std::vector<bool> recurrent =
      layers_of_kind(config, "linear_attention", period, c.layers, attending);
  const std::vector<int> listed = config.gguf().per_layer("attention.recurrent_layers", {0, 1},
                                                          c.layers + c.prediction_layers, -1);
  for (int i = 0; i < c.layers; ++i) {
    if (config.gguf().is_list("attention.head_count_kv") && !c.has_attention[i])
      recurrent[i] = true;
    if (listed[i] >= 0) recurrent[i] = listed[i] != 0;
  }
  return recurrent;
}

TransformerConfig read_qwen35(ModelBuilder& m, const TransformerDefaults& defaults) {
  TransformerConfig c = read_transformer_config(m, defaults);
  c.rope = read_rope(m.config(), c, {.share = 0.25});
  c.norm.zero_centered = !is_mlx_copy(m, c.layers);
  c.attention.qkv_bias = c.attention.output_bias = read_bias(m.config(), "attention_bias");
  c.attention.qk_norm = QkNorm::each_head;
  c.attention.gates_in_queries = true;
  m.tensors().skip_prefix("mtp.");  // The head is recorded apart.
  return c;
}

Value gate_attention(const Scope& layer, const AttentionConfig& a, Value h, Value attended) {
  const Value gate = project_gates(layer, a, h);
  return attention_output(layer, a, attended * h.recorder->activate(gate, TANDEM_SIGMOID));
}

Block qwen35_mixture(ModelBuilder& m, const TransformerConfig& c, ExpertsConfig e) {
  e.shared_size = m.is_gguf()
                      ? m.config().gguf().size("expert_shared_feed_forward_length", bounds::kFfn)
                      : c.mlp.size;
  return [e](const Scope& layer, int /*index*/, Value h) {
    const Value routed = experts(layer, e, h, route(layer, e, h));
    const Value shared = shared_expert(layer, e, h);
    const Value gate = layer.linear(h, {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"}, 1,
                                    Bias::no, Role::precise);
    return routed + shared * h.recorder->activate(gate, TANDEM_SIGMOID);
  };
}

void record_qwen35(ModelBuilder& m) {
  const TransformerConfig c = read_qwen35(m, kQwen35Defaults);
  record_qwen35_layers(
      m, c, [&](const Scope& layer, int i, Value h) { return gated_mlp(layer, c.mlp_of(i), h); });
}

void record_qwen35_moe(ModelBuilder& m) {
  const TransformerConfig c = read_qwen35(m, kQwen35MoeDefaults);
  record_qwen35_experts(m, c, read_experts(m.config(), c, {.count = 256, .used = 8, .size = 512}));
}

void record_qwen3_next(ModelBuilder& m) {
  Config& config = m.config();
  TransformerDefaults defaults = kQwen35MoeDefaults;
  defaults.vocab_size = 151936;
  defaults.layers = 48;
  const TransformerConfig c = read_qwen35(m, defaults);
  ExpertsConfig e = read_experts(config, c, {.count = 512, .used = 10, .size = 512});
  e.normalized = config.json("norm_topk_prob").boolean().value_or(true);
  config.allow_only({{"decoder_sparse_step", "1"}, {"mlp_only_layers"}},
                    "Use a model with experts in every layer.");
  record_qwen35_experts(m, c, e);
}

}  // namespace tandem
