#include <array>

#include "formats/architectures.h"

namespace tandem {
namespace {

constexpr ModelType gemma_type(std::string_view name, std::string_view architecture, int window) {
  return {.name = name,
          .architecture = architecture,
          .keys = {.activation = "hidden_activation", .used_experts = "top_k_experts"},
          .vocab_size = architecture == "gemma3" ? 262208 : 262144,
          .hidden_size = 2304,
          .ffn_size = 9216,
          .layers = architecture == "gemma3" ? 26 : 30,
          .heads = 8,
          .kv_heads = 4,
          .head_dim = 256,
          .context_length = name == "gemma4_unified" ? 262144 : 131072,
          .rope_base = 1e6,
          .end_token = 1,
          .tied = true,
          .windows = WindowRule::periodic,
          .window = window,
          .layer_input_size = name == "gemma4" ? 256 : 0};
}

constexpr ModelType bert_type(std::string_view name) {
  return {.name = name,
          .architecture = "bert",
          .keys = {.norm_epsilon = "layer_norm_eps"},
          .vocab_size = name == "roberta" ? 50265 : 30522,
          .hidden_size = 768,
          .ffn_size = 3072,
          .layers = 12,
          .heads = 12,
          .context_length = 512,
          .norm_epsilon = 1e-12};
}

// Its first files have GPT-2's keys, which transformers' common names overrule.
constexpr ModelType nomic_type() {
  ModelType type = bert_type("nomic_bert");
  type.architecture = "nomic-bert";
  type.keys = {.hidden_size = "n_embd",
               .ffn_size = "n_inner",
               .layers = "n_layer",
               .heads = "n_head",
               .context_length = "max_trained_positions",
               .norm_epsilon = "layer_norm_eps"};
  type.vocab_size = 30528;
  type.context_length = 2048;
  type.rope_base = 1000;
  return type;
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
    ModelType{.name = "qwen3_moe",
              .architecture = "qwen3moe",
              .vocab_size = 151936,
              .hidden_size = 2048,
              .ffn_size = 6144,
              .layers = 24,
              .kv_heads = 4,
              .context_length = 32768,
              .windows = WindowRule::if_enabled,
              .experts = {.count = 128, .used = 8, .ffn_size = 768, .normalized = false}},
    ModelType{.name = "qwen3_5",
              .architecture = "qwen35",
              .vocab_size = 248320,
              .ffn_size = 12288,
              .heads = 16,
              .kv_heads = 4,
              .head_dim = 256,
              .context_length = 32768},
    ModelType{.name = "qwen3_5_moe",
              .architecture = "qwen35moe",
              .keys = {.ffn_size = "shared_expert_intermediate_size"},
              .vocab_size = 248320,
              .hidden_size = 2048,
              .ffn_size = 512,
              .layers = 40,
              .heads = 16,
              .kv_heads = 2,
              .head_dim = 256,
              .context_length = 32768,
              .experts = {.count = 256, .used = 8, .ffn_size = 512}},
    gemma_type("gemma3", "gemma3", 4096),
    gemma_type("gemma4", "gemma4", 512),
    gemma_type("gemma4_unified", "gemma4", 1024),
    ModelType{.name = "gpt_oss",
              .architecture = "gpt-oss",
              .keys = {.expert_size = "intermediate_size"},
              .vocab_size = 201088,
              .hidden_size = 2880,
              .ffn_size = 2880,
              .layers = 36,
              .heads = 64,
              .kv_heads = 8,
              .head_dim = 64,
              .context_length = 131072,
              .norm_epsilon = 1e-5,
              .rope_base = 150000,
              .attention_bias = true,
              .windows = WindowRule::periodic,
              .window = 128,
              .experts = {.count = 128, .used = 4, .ffn_size = 2880}},
    bert_type("bert"),
    bert_type("roberta"),
    bert_type("xlm-roberta"),
    nomic_type(),
};

}  // namespace

std::span<const ModelType> model_types() { return kModelTypes; }

}  // namespace tandem
