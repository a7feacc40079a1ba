#include "formats/architectures.h"

#include <algorithm>
#include <array>

namespace tandem {
namespace {

using enum Width;
using enum When;

// Llama's tensors, which its relatives share but for their biases.
Architecture llama_like(std::string_view name, Bias qkv_bias, Bias output_bias, Bias mlp_bias) {
  return {
      .name = name,
      .outer = {{"token_embd", "embed_tokens", vocab, hidden},
                {"output_norm", "norm", one, hidden}},
      .layer = {{"attn_norm", "input_layernorm", one, hidden},
                {"attn_q", "self_attn.q_proj", queries, hidden, qkv_bias, attends},
                {"attn_k", "self_attn.k_proj", keys, hidden, qkv_bias, owns_kv},
                {"attn_v", "self_attn.v_proj", keys, hidden, qkv_bias, owns_kv},
                {"attn_output", "self_attn.o_proj", hidden, queries, output_bias, attends},
                {"ffn_norm", "post_attention_layernorm", one, hidden},
                {"ffn_gate", "mlp.gate_proj", ffn, hidden, mlp_bias, has_ffn},
                {"ffn_up", "mlp.up_proj", ffn, hidden, mlp_bias, has_ffn},
                {"ffn_down", "mlp.down_proj", hidden, ffn, mlp_bias, has_ffn}},
      .unused_suffixes = {"rotary_emb.inv_freq"},
  };
}

Architecture llama() {
  Architecture llama =
      llama_like("llama", Bias::attention_bias, Bias::attention_bias, Bias::mlp_bias);
  llama.gguf_window_covers_all_layers = true;
  for (Module& part : llama.layer) {
    part.interleaved_in_gguf = part.gguf_name == "attn_q" || part.gguf_name == "attn_k";
  }
  return llama;
}

Architecture qwen2() { return llama_like("qwen2", Bias::always, Bias::never, Bias::never); }

Architecture qwen3() {
  Architecture qwen3 = llama_like("qwen3", Bias::attention_bias, Bias::attention_bias, Bias::never);
  qwen3.layer.push_back({"attn_q_norm", "self_attn.q_norm", one, head, Bias::never, attends});
  qwen3.layer.push_back({"attn_k_norm", "self_attn.k_norm", one, head, Bias::never, owns_kv});
  return qwen3;
}

Architecture gpt2() {
  constexpr Stored kTransposed = Stored::transposed;
  return {
      .name = "gpt2",
      .rotary = false,
      .activation = Activation::gelu_tanh,
      .gguf_epsilon_key = "attention.layer_norm_epsilon",
      .transformers_prefix = "transformer.",
      .transformers_layers = "h.",
      .outer = {{"token_embd", "wte", vocab, hidden},
                {"position_embd", "wpe", context, hidden},
                {"output_norm", "ln_f", one, hidden, Bias::always}},
      .layer = {{"attn_norm", "ln_1", one, hidden, Bias::always},
                {"attn_qkv", "attn.c_attn", qkv, hidden, Bias::always, always, kTransposed},
                {"attn_output", "attn.c_proj", hidden, queries, Bias::always, always, kTransposed},
                {"ffn_norm", "ln_2", one, hidden, Bias::always},
                {"ffn_up", "mlp.c_fc", ffn, hidden, Bias::always, always, kTransposed},
                {"ffn_down", "mlp.c_proj", hidden, ffn, Bias::always, always, kTransposed}},
      .unused_suffixes = {".attn.bias", ".attn.masked_bias"},
  };
}

Architecture bert() {
  constexpr Bias kBias = Bias::always;
  return {
      .name = "bert",
      .family = Family::bert,
      .rotary = false,
      .activation = Activation::gelu_erf,
      .gguf_epsilon_key = "attention.layer_norm_epsilon",
      .transformers_prefix = "bert.",
      .transformers_layers = "encoder.layer.",
      .outer = {{"token_embd", "embeddings.word_embeddings", vocab, hidden},
                {"token_types", "embeddings.token_type_embeddings", token_types, hidden},
                {"token_embd_norm", "embeddings.LayerNorm", one, hidden, kBias},
                {"cls", "pooler.dense", hidden, hidden, kBias, ranks},
                {"cls.output", "classifier", labels, hidden, kBias, ranks},
                {"position_embd", "embeddings.position_embeddings", context, hidden}},
      .layer = {{"attn_q", "attention.self.query", queries, hidden, kBias},
                {"attn_k", "attention.self.key", keys, hidden, kBias},
                {"attn_v", "attention.self.value", keys, hidden, kBias},
                {"attn_output", "attention.output.dense", hidden, queries, kBias},
                {"attn_output_norm", "attention.output.LayerNorm", one, hidden, kBias},
                {"ffn_up", "intermediate.dense", ffn, hidden, kBias},
                {"ffn_down", "output.dense", hidden, ffn, kBias},
                {"layer_output_norm", "output.LayerNorm", one, hidden, kBias}},
      .unused_suffixes = {"embeddings.position_ids", "embeddings.token_type_ids"},
      .unused_prefixes = {"cls.", "lm_head.", "pooler."},
      .synonyms = {{"roberta.", ""},
                   {".gamma", ".weight"},
                   {".beta", ".bias"},
                   {"classifier.dense", "pooler.dense"},
                   {"classifier.out_proj", "classifier"}},
  };
}

Architecture nomic_bert() {
  Architecture nomic = bert();
  nomic.name = "nomic-bert";
  nomic.rotary = true;
  nomic.activation = Activation::silu;
  nomic.transformers_prefix = "nomic_bert.";
  nomic.transformers_layers = "encoder.layers.";
  nomic.outer.pop_back();  // The positions.
  nomic.layer = {{"attn_qkv", "attn.Wqkv", qkv, hidden},
                 {"attn_output", "attn.out_proj", hidden, queries},
                 {"attn_output_norm", "norm1", one, hidden, Bias::always},
                 {"ffn_up", "mlp.fc11", ffn, hidden},
                 {"ffn_gate", "mlp.fc12", ffn, hidden},
                 {"ffn_down", "mlp.fc2", hidden, ffn},
                 {"layer_output_norm", "norm2", one, hidden, Bias::always}};
  nomic.unused_suffixes.emplace_back("rotary_emb.inv_freq");
  nomic.synonyms = {{"emb_ln", "embeddings.LayerNorm"}};
  return nomic;
}

Module& module_named(Architecture& architecture, std::string_view gguf_name) {
  return *std::ranges::find(architecture.layer, gguf_name, &Module::gguf_name);
}

// A vector that is no module of transformers', and so has no ".weight" there.
Module bare_vector(std::string_view gguf_name, std::string_view transformers_name, Width size,
                   When when, Stored stored = Stored::same) {
  return {gguf_name, transformers_name, one, size, Bias::never, when, stored, false, true};
}

// The norms so far multiply by 1 + weight.
void centre_norms_on_zero(Architecture& architecture) {
  for (std::vector<Module>* modules : {&architecture.outer, &architecture.layer}) {
    for (Module& part : *modules) {
      if (part.gguf_name.ends_with("norm")) part.in_transformers = Stored::less_one;
    }
  }
}

void add_experts(Architecture& architecture, std::string_view router, Bias bias = Bias::never) {
  architecture.transformers_experts = "mlp.experts.";
  architecture.layer.push_back({"ffn_gate_inp", router, experts, hidden, bias, sparse});
}

Architecture qwen3_moe() {
  Architecture moe = qwen3();
  moe.name = "qwen3moe";
  add_experts(moe, "mlp.gate");
  return moe;
}

Architecture qwen35() {
  Architecture qwen = qwen3();
  qwen.name = "qwen35";
  qwen.family = Family::qwen35;
  module_named(qwen, "attn_q").rows = gated_queries;
  module_named(qwen, "ffn_norm").gguf_name = "post_attention_norm";
  centre_norms_on_zero(qwen);
  const auto add = [&](std::string_view gguf_name, std::string_view name, Width rows,
                       Width columns) {
    qwen.layer.push_back({gguf_name, name, rows, columns, Bias::never, recurrent});
  };
  add("attn_qkv", "linear_attn.in_proj_qkv", delta_channels, hidden);
  add("attn_gate", "linear_attn.in_proj_z", delta_values, hidden);
  add("ssm_alpha", "linear_attn.in_proj_a", delta_heads, hidden);
  add("ssm_beta", "linear_attn.in_proj_b", delta_heads, hidden);
  add("ssm_conv1d", "linear_attn.conv1d", delta_channels, delta_taps);
  add("ssm_norm", "linear_attn.norm", one, delta_head);
  add("ssm_out", "linear_attn.out_proj", hidden, delta_values);
  qwen.layer.push_back(
      bare_vector("ssm_a", "linear_attn.A_log", delta_heads, recurrent, Stored::log_of_negative));
  qwen.layer.push_back(bare_vector("ssm_dt.bias", "linear_attn.dt_bias", delta_heads, recurrent));
  return qwen;
}

Architecture qwen35_moe() {
  Architecture moe = qwen35();
  moe.name = "qwen35moe";
  add_experts(moe, "mlp.gate");
  module_named(moe, "ffn_gate") = {"ffn_gate_shexp", "mlp.shared_expert.gate_proj", ffn, hidden};
  module_named(moe, "ffn_up") = {"ffn_up_shexp", "mlp.shared_expert.up_proj", ffn, hidden};
  module_named(moe, "ffn_down") = {"ffn_down_shexp", "mlp.shared_expert.down_proj", hidden, ffn};
  moe.layer.push_back({"ffn_gate_inp_shexp", "mlp.shared_expert_gate", one, hidden});
  return moe;
}

Architecture gemma_like(std::string_view name, Family family) {
  Architecture gemma = qwen3();
  gemma.name = name;
  gemma.family = family;
  gemma.activation = Activation::gelu_tanh;
  gemma.window_period = 6;
  module_named(gemma, "ffn_norm").transformers_name = "pre_feedforward_layernorm";
  gemma.layer.push_back({"post_attention_norm", "post_attention_layernorm", one, hidden});
  gemma.layer.push_back({"post_ffw_norm", "post_feedforward_layernorm", one, hidden});
  return gemma;
}

Architecture gemma3() {
  Architecture gemma = gemma_like("gemma3", Family::gemma3);
  centre_norms_on_zero(gemma);
  return gemma;
}

Architecture gemma4() {
  constexpr Bias kNone = Bias::never;
  Architecture gemma = gemma_like("gemma4", Family::gemma4);
  add_experts(gemma, "router.proj");
  gemma.transformers_experts = "experts.";
  gemma.outer.insert(gemma.outer.end(), {{"per_layer_token_embd", "embed_tokens_per_layer", vocab,
                                          layer_inputs, kNone, has_layer_input},
                                         {"per_layer_model_proj", "per_layer_model_projection",
                                          layer_inputs, hidden, kNone, has_layer_input},
                                         {"per_layer_proj_norm", "per_layer_projection_norm", one,
                                          layer_input, kNone, has_layer_input}});
  gemma.layer.insert(
      gemma.layer.end(),
      {{"inp_gate", "per_layer_input_gate", layer_input, hidden, kNone, has_layer_input},
       {"proj", "per_layer_projection", hidden, layer_input, kNone, has_layer_input},
       {"post_norm", "post_per_layer_input_norm", one, hidden, kNone, has_layer_input},
       {"post_ffw_norm_1", "post_feedforward_layernorm_1", one, hidden, kNone, sparse},
       {"pre_ffw_norm_2", "pre_feedforward_layernorm_2", one, hidden, kNone, sparse},
       {"post_ffw_norm_2", "post_feedforward_layernorm_2", one, hidden, kNone, sparse},
       bare_vector("ffn_gate_inp.scale", "router.scale", hidden, sparse),
       bare_vector("ffn_down_exps.scale", "router.per_expert_scale", experts, sparse),
       bare_vector("layer_output_scale.weight", "layer_scalar", one, always)});
  return gemma;
}

Architecture gpt_oss() {
  Architecture oss = llama_like("gpt-oss", Bias::attention_bias, Bias::attention_bias, Bias::never);
  oss.family = Family::gpt_oss;
  oss.activation = Activation::gelu_quick;
  oss.window_period = 2;
  module_named(oss, "ffn_norm").gguf_name = "post_attention_norm";
  add_experts(oss, "mlp.router", Bias::always);
  oss.layer.push_back(bare_vector("attn_sinks.weight", "self_attn.sinks", heads, always));
  return oss;
}

}  // namespace

std::span<const Architecture> architectures() {
  static const std::array kArchitectures{llama(),   qwen2(),      qwen3(),  qwen3_moe(),
                                         qwen35(),  qwen35_moe(), gemma3(), gemma4(),
                                         gpt_oss(), gpt2(),       bert(),   nomic_bert()};
  return kArchitectures;
}

bool holds(When when, const ModelConfig& config, const LayerShape& layer) {
  switch (when) {
    case When::always:
      break;
    case When::attends:
      return !layer.recurrent;
    case When::owns_kv:
      return !layer.recurrent && !layer.shares_kv;
    case When::recurrent:
      return layer.recurrent;
    case When::has_ffn:
      return layer.ffn_size > 0;
    case When::sparse:
      return layer.sparse;
    case When::has_layer_input:
      return config.layer_input_size > 0;
    case When::ranks:
      return config.encoder && config.encoder->ranks;
  }
  return true;
}

int64_t width_of(Width width, const ModelConfig& config, const LayerShape& layer) {
  const DeltaShape& delta = config.delta;
  switch (width) {
    case one:
    case labels:
      break;
    case vocab:
      return config.vocab_size;
    case context:
      return config.context_length + (config.encoder ? config.encoder->skipped_positions : 0);
    case token_types:
      return config.encoder ? config.encoder->token_types : 0;
    case hidden:
      return config.hidden_size;
    case ffn:
      return layer.ffn_size;
    case heads:
      return config.heads;
    case head:
      return layer.head_dim;
    case queries:
      return config.heads * layer.head_dim;
    case gated_queries:
      return 2 * config.heads * layer.head_dim;
    case keys:
      return layer.kv_heads * layer.head_dim;
    case qkv:
      return (config.heads + 2 * layer.kv_heads) * layer.head_dim;
    case experts:
      return config.experts.count;
    case delta_taps:
      return DeltaShape::kTaps;
    case delta_channels:
      return 2 * delta.key_heads * delta.key_dim + delta.value_heads * delta.value_dim;
    case delta_heads:
      return delta.value_heads;
    case delta_head:
      return delta.value_dim;
    case delta_values:
      return delta.value_heads * delta.value_dim;
    case layer_input:
      return config.layer_input_size;
    case layer_inputs:
      return config.layers * config.layer_input_size;
  }
  return 1;
}

}  // namespace tandem
