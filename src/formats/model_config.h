#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"

namespace tandem {

enum class Activation : uint8_t { silu, gelu_tanh };

// How RoPE's frequencies are stretched. A GGUF file may instead carry one divisor per frequency,
// as the tensor "rope_freqs.weight".
struct RopeScaling {
  enum class Kind : uint8_t { none, linear, llama3, yarn };
  Kind kind = Kind::none;
  double factor = 1;
  int64_t original_context = 0;  // llama3 and yarn
  double low_freq_factor = 1;    // llama3
  double high_freq_factor = 4;   // llama3
  double beta_fast = 32;         // yarn
  double beta_slow = 1;          // yarn
  bool truncate = true;          // yarn: the ramp starts and ends on whole dimensions.
  // yarn: multiplies cos and sin. Empty means 0.1 ln(factor) + 1.
  std::optional<double> attention_factor;
};

// A model's shape, the same whether it came from config.json or from GGUF metadata. Every size is
// positive and bounded, `heads` is a multiple of `kv_heads`, and a rotary `head_dim` is even.
struct ModelConfig {
  std::string architecture;  // "llama" (Mistral too), "qwen2", "qwen3" or "gpt2".
  int vocab_size = 0;        // Rows of the embedding, which may exceed the tokenizer's.
  int hidden_size = 0;
  int ffn_size = 0;
  int layers = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int context_length = 0;
  float norm_epsilon = 0;
  Activation activation = Activation::silu;
  double rope_base = 0;
  RopeScaling rope_scaling;
  std::vector<int> windows;  // Per layer: how many positions a token sees, or 0 for all.
};

// What the model's publisher recommends, from generation_config.json or GGUF metadata.
struct GenerationDefaults {
  std::optional<float> temperature;  // 0 when the file says `do_sample: false`.
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::vector<TokenId> end_tokens;
};

}  // namespace tandem
