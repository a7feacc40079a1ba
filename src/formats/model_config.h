#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"

namespace tandem {

enum class Activation : uint8_t { silu, gelu_tanh, gelu_quick, gelu_erf };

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

// One layer's kind and sizes.
struct LayerShape {
  int ffn_size = 0;  // Of the part that every token passes, which may be none.
  int kv_heads = 0;
  int head_dim = 0;
  bool recurrent = false;  // Gated DeltaNet takes the place of attention.
  bool sparse = false;     // It has experts.
  bool shares_kv = false;  // It reads the keys and values of the last layer with its window.
};

struct ExpertsShape {
  int count = 0;
  int used = 0;  // By each token.
  int ffn_size = 0;
  bool normalized = true;  // The shares of those used add up to 1.
  float limit = 0;         // See TANDEM_CAPPED. 0 is none.
};

struct DeltaShape {
  static constexpr int kTaps = 4;  // Of its convolution.

  int key_heads = 0;
  int value_heads = 0;  // A multiple of that.
  int key_dim = 0;
  int value_dim = 0;
  bool tiled = false;  // The value heads are in GGUF's order.
};

// How a text's hidden states become one vector.
enum class Pooling : uint8_t { first, last, mean, max, mean_by_root, weighted_mean };

// Of a model that reads a text whole, and gives a vector or a score for it.
struct EncoderConfig {
  bool ranks = false;                           // It scores pairs of texts, from their first token.
  bool sigmoid = true;                          // Of a score.
  std::vector<Pooling> pooling{Pooling::mean};  // Their vectors are joined.
  bool normalized = false;
  bool pooling_is_assumed = false;  // No file says how to pool.
  int usual_length = 0;             // If not 0, the most tokens that it was trained to pool.
  bool lower_case = false;
  std::map<std::string, std::string> prompts;  // What may go before a text, by name.
  std::string default_prompt;                  // A name, or empty.
  int token_types = 0;
  int skipped_positions = 0;  // Rows of the file's table that come before position 0.
};

// A model's shape, the same whether it came from config.json or from GGUF metadata. Every size is
// positive and bounded, `heads` is a multiple of `kv_heads`, and a rotary `head_dim` is even.
struct ModelConfig {
  std::string architecture;  // As GGUF names it, so "llama" for Mistral too.
  int vocab_size = 0;        // Rows of the embedding, which may exceed the tokenizer's.
  int hidden_size = 0;
  int ffn_size =
      0;  // This, `kv_heads` and `head_dim` are the usual ones; `shapes` has each layer's.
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

  // A draft has none of the rest.
  std::vector<LayerShape> shapes;
  ExpertsShape experts;
  DeltaShape delta;
  int rotary_dim = 0;           // If not 0, only this many values of a head turn.
  double turning_share = 1;     // Of the rotary pairs. The others have the frequency 0.
  double window_rope_base = 0;  // If not 0, layers with a window have this base, and a plain RoPE.
  float attention_scale = 0;    // If not 0, it replaces 1 / sqrt(head_dim).
  float logit_cap = 0;          // If not 0, logits pass through a tanh of this height.
  int layer_input_size = 0;     // Of the embedding that each layer has for itself, if any.
  std::optional<EncoderConfig> encoder;  // Without it, the model generates text.
};

// What the model's publisher recommends, from generation_config.json or GGUF metadata.
struct GenerationDefaults {
  std::optional<float> temperature;  // 0 when the file says `do_sample: false`.
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::vector<TokenId> end_tokens;
  std::vector<TokenId> suppressed_tokens;
};

}  // namespace tandem
