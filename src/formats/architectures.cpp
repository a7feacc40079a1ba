#include "formats/architectures.h"

#include <algorithm>
#include <array>

namespace tandem {
namespace {

using enum Width;

// Llama's tensors, which its relatives share but for their biases.
Architecture llama_like(std::string_view name, Bias qkv_bias, Bias output_bias, Bias mlp_bias) {
  return {
      .name = name,
      .outer = {{"token_embd", "embed_tokens", vocab, hidden},
                {"output_norm", "norm", one, hidden}},
      .layer = {{"attn_norm", "input_layernorm", one, hidden},
                {"attn_q", "self_attn.q_proj", queries, hidden, qkv_bias},
                {"attn_k", "self_attn.k_proj", keys, hidden, qkv_bias},
                {"attn_v", "self_attn.v_proj", keys, hidden, qkv_bias},
                {"attn_output", "self_attn.o_proj", hidden, queries, output_bias},
                {"ffn_norm", "post_attention_layernorm", one, hidden},
                {"ffn_gate", "mlp.gate_proj", ffn, hidden, mlp_bias},
                {"ffn_up", "mlp.up_proj", ffn, hidden, mlp_bias},
                {"ffn_down", "mlp.down_proj", hidden, ffn, mlp_bias}},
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
  qwen3.layer.push_back({"attn_q_norm", "self_attn.q_norm", one, head});
  qwen3.layer.push_back({"attn_k_norm", "self_attn.k_norm", one, head});
  return qwen3;
}

Architecture gpt2() {
  constexpr bool kTransposed = true;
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
                {"attn_qkv", "attn.c_attn", qkv, hidden, Bias::always, kTransposed},
                {"attn_output", "attn.c_proj", hidden, queries, Bias::always, kTransposed},
                {"ffn_norm", "ln_2", one, hidden, Bias::always},
                {"ffn_up", "mlp.c_fc", ffn, hidden, Bias::always, kTransposed},
                {"ffn_down", "mlp.c_proj", hidden, ffn, Bias::always, kTransposed}},
      .unused_suffixes = {".attn.bias", ".attn.masked_bias"},
  };
}

constexpr std::array kModelTypes{
    ModelType{.name = "llama",
              .architecture = "llama",
              .vocab_size = 32000,
              .ffn_size = 11008,
              .context_length = 2048,
              .end_token = 2},
    ModelType{.name = "mistral",
              .architecture = "llama",
              .vocab_size = 32000,
              .ffn_size = 14336,
              .kv_heads = 8,
              .context_length = 131072,
              .end_token = 2,
              .windows = WindowRule::all_layers},
    ModelType{.name = "qwen2",
              .architecture = "qwen2",
              .vocab_size = 151936,
              .ffn_size = 22016,
              .kv_heads = 32,
              .context_length = 32768,
              .windows = WindowRule::upper_layers},
    ModelType{.name = "qwen3",
              .architecture = "qwen3",
              .vocab_size = 151936,
              .ffn_size = 22016,
              .kv_heads = 32,
              .head_dim = 128,
              .context_length = 32768,
              .windows = WindowRule::upper_layers},
    ModelType{.name = "gpt2",
              .architecture = "gpt2",
              .keys = {.hidden_size = "n_embd",
                       .ffn_size = "n_inner",
                       .layers = "n_layer",
                       .heads = "n_head",
                       .context_length = "n_positions",
                       .norm_epsilon = "layer_norm_epsilon",
                       .activation = "activation_function"},
              .vocab_size = 50257,
              .hidden_size = 768,
              .layers = 12,
              .heads = 12,
              .context_length = 1024,
              .norm_epsilon = 1e-5,
              .end_token = 50256,
              .tied = true},
};

template <class Row>
const Row* find_by_name(std::span<const Row> rows, std::string_view name) {
  const auto found = std::ranges::find(rows, name, &Row::name);
  return found == rows.end() ? nullptr : &*found;
}

}  // namespace

std::span<const Architecture> architectures() {
  static const std::array kArchitectures{llama(), qwen2(), qwen3(), gpt2()};
  return kArchitectures;
}

std::span<const ModelType> model_types() { return kModelTypes; }

const Architecture* find_architecture(std::string_view name) {
  return find_by_name(architectures(), name);
}

const ModelType* find_model_type(std::string_view name) {
  return find_by_name(model_types(), name);
}

int64_t width_of(Width width, const ModelConfig& config) {
  switch (width) {
    case one:
      break;
    case vocab:
      return config.vocab_size;
    case context:
      return config.context_length;
    case hidden:
      return config.hidden_size;
    case ffn:
      return config.ffn_size;
    case head:
      return config.head_dim;
    case queries:
      return config.heads * config.head_dim;
    case keys:
      return config.kv_heads * config.head_dim;
    case qkv:
      return (config.heads + 2 * config.kv_heads) * config.head_dim;
  }
  return 1;
}

}  // namespace tandem
