// Laguna gates its attention by a softplus. Its layers with a window have more heads and a RoPE of
// their own. It has experts that are chosen by sigmoids, and a shared one.

#include "models/architectures.h"
#include "models/layers/experts.h"
#include "models/text/llama.h"

namespace tandem {
namespace {

constexpr TransformerDefaults kLagunaDefaults{.vocab_size = 100352,
                                              .hidden_size = 2048,
                                              .mlp_size = 8192,
                                              .layers = 40,
                                              .heads = 48,
                                              .kv_heads = 8,
                                              .head_dim = 128,
                                              .context_length = 131072,
                                              .rope_base = 0};

constexpr Name kLagunaGate{"self_attn.g_proj", "attn_gate"};

// Gives the items of a list that has one for each layer, or none if it is not set.
std::vector<JsonValue> items_by_layer(const JsonValue& list, int layers) {
  std::vector<JsonValue> items = list.items();
  if (list.is_set() && std::ssize(items) != layers)
    list.expect(fmt::format("one value for each of {} layers", layers));
  return items;
}

void read_heads_by_layer(Config& config, TransformerConfig& c) {
  const auto counts = items_by_layer(config.json("num_attention_heads_per_layer"), c.layers);
  for (int i = 0; i < std::ssize(counts); ++i) {
    c.heads[i] = integer_in(counts[i], bounds::kHeads).value_or(c.heads[i]);
    check_heads(config, c.attention_of(i));
  }
}

// There is a gate for each head, or for each of its values.
int64_t count_gates(const Scope& layer, const AttentionConfig& a) {
  ModelBuilder& m = layer.model();
  const JsonValue kind = m.config().json("gating");
  const StoredTensor* stored = m.tensors().find(layer.gguf_name(kLagunaGate.gguf) + ".weight");
  const bool by_head = stored != nullptr
                           ? stored->shape.front() == a.heads
                           : kind.is_unset_or("true") || kind.is_unset_or(R"("per-head")");
  return by_head ? a.heads : int64_t{a.heads} * a.head_dim;
}

Value laguna_attention(const Scope& layer, const AttentionConfig& a, Value angles, Value h) {
  const Qkv qkv = project_qkv(layer, a, h);
  const Value gates =
      layer.linear(h, kLagunaGate, count_gates(layer, a), Bias::no, Role::sensitive);
  const Value attended = self_attention(layer, a, place_qk(layer, a, angles, qkv));
  return attention_output(layer, a, attended * h.recorder->activate(gates, TANDEM_SOFTPLUS));
}

}  // namespace

void record_laguna(ModelBuilder& m) {
  Config& config = m.config();
  TransformerConfig c = read_transformer_config(m, kLagunaDefaults);
  c.attention.qkv_bias = c.attention.output_bias = read_bias(config, "attention_bias");
  c.attention.qk_norm = QkNorm::each_head;
  read_heads_by_layer(config, c);
  if (config.json(kWindowKey.json).integer() != 0)
    read_periodic_windows(config, c, 512, m.is_gguf() ? 4 : 1, FullLayer::first);
  const TwoRopes ropes =
      read_two_ropes(config, c, {{.base = 5e5, .share = 0.5}, {.base = 1e4, .share = 1}});
  c.rope = ropes.full;

  ExpertsConfig e = read_experts(config, c,
                                 {.count = 256,
                                  .used = 8,
                                  .size = 512,
                                  .sigmoid = true,
                                  .scale_key = "moe_routed_scaling_factor"});
  e.shared_size = config.size(
      {"shared_expert_intermediate_size", "expert_shared_feed_forward_length"}, bounds::kFfn, 512);
  e.router_cap = static_cast<float>(
      number_in(config.json("moe_router_logit_softcapping"), {0, bounds::kPositive.most})
          .value_or(0));
  config.gguf().allow_only("expert_shared_count", 1);
  config.allow_only({{"moe_apply_router_weight_on_input", "false"}});
  const std::vector<bool> dense = read_dense_layers(config, c.layers, 1);
  unify_expert_names(m);

  const Value full_angles = rope_table(m, ropes.full);
  const Value window_angles = rope_table(m, ropes.sliding);
  const auto mixer = [&](const Scope& layer, int i, Value h) {
    return laguna_attention(layer, c.attention_of(i),
                            c.windows[i] > 0 ? window_angles : full_angles, h);
  };
  const auto mlp = [&](const Scope& layer, int i, Value h) {
    return dense[i] ? gated_mlp(layer, c.mlp_of(i), h) : mixture(layer, e, h);
  };
  record_llama_layers(m, c, {mixer, mlp});
}

}  // namespace tandem
