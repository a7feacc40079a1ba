#pragma once

#include <optional>
#include <vector>

#include "base/token.h"
#include "models/builder/config.h"
#include "models/builder/name.h"
#include "models/layers/rope_frequencies.h"
#include "tandem/kernel_pack.h"

// The settings that every transformer has. A model's file reads them, and then changes what is
// different in its architecture.
namespace tandem {

struct NormConfig {
  float epsilon = 0;
  bool zero_centered = false;  // transformers stores each gain less 1.
};

struct AttentionNames {
  Name q{"self_attn.q_proj", "attn_q"};
  Name k{"self_attn.k_proj", "attn_k"};
  Name v{"self_attn.v_proj", "attn_v"};
  Name output{"self_attn.o_proj", "attn_output"};
  Name q_norm{"self_attn.q_norm", "attn_q_norm"};
  Name k_norm{"self_attn.k_norm", "attn_k_norm"};
  Name qkv{"self_attn.qkv_proj", "attn_qkv"};  // A file may have this in place of the first three.
};

// What an RMS norm of the queries and of the keys covers, if there is one.
enum class QkNorm : uint8_t { none, each_head, all_heads };

struct AttentionConfig {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int window = 0;  // How many positions a token sees, or 0 for all.
  // The layer lets go of the positions before its window. That makes the prefix cache coarser, so
  // it is only for models that are built around windows.
  bool drops_old_keys = false;
  bool causal = true;
  std::optional<float> scale = std::nullopt;  // By default 1 / sqrt(head_dim).
  Bias qkv_bias = Bias::no;
  Bias output_bias = Bias::no;
  QkNorm qk_norm = QkNorm::none;
  NormConfig norm{};
  bool interleaved_in_gguf = false;  // The converter pairs up the rotary halves of Q and K.
  AttentionNames names{};
  // Above 0, RoPE turns this many of a head's values in adjacent pairs, whatever the file.
  int paired_values = 0;
  bool qkv_is_transposed = false;  // transformers has the fused matrix as [inputs, outputs].
  bool gates_in_queries = false;   // In the queries' matrix, each head is followed by its gate.
  bool sees_ahead = false;         // An image's tokens see each other both ways.
  float cap = 0;                   // Above 0, scores pass through a tanh of this height.
};

struct MlpNames {
  Name gate{"mlp.gate_proj", "ffn_gate"};
  Name up{"mlp.up_proj", "ffn_up"};
  Name down{"mlp.down_proj", "ffn_down"};
  // A file without a gate has its rows and then up's in this.
  Name gate_up{"mlp.gate_up_proj", "ffn_up"};
};

struct MlpConfig {
  int size = 0;
  tandem_activation activation = TANDEM_SILU;
  Bias bias = Bias::no;
  MlpNames names{};
  float limit = 0;  // See TANDEM_CAPPED. 0 is none.
};

// Every size is positive and bounded.
struct TransformerConfig {
  int vocab_size = 0;
  int hidden_size = 0;
  int layers = 0;
  int context_length = 0;
  std::optional<bool> tied;  // GGUF does not say, so there the tensors decide.
  NormConfig norm;
  Rope rope;
  // These two are the usual layer's. attention_of() and mlp_of() give a particular one's.
  AttentionConfig attention;
  MlpConfig mlp;
  // These have a value for each layer.
  std::vector<int> windows;
  std::vector<int> heads;
  std::vector<int> kv_heads;
  std::vector<int> mlp_sizes;
  // A hybrid's GGUF file says which layers have attention and an MLP. Otherwise these are all true.
  std::vector<bool> has_attention;
  std::vector<bool> has_mlp;
  int prediction_layers = 0;  // A GGUF file has them after the last layer.

  [[nodiscard]] AttentionConfig attention_of(int layer) const;
  [[nodiscard]] MlpConfig mlp_of(int layer) const;
};

// What a model's files call the settings whose names vary.
struct TransformerKeys {
  std::string_view hidden_size = "hidden_size";
  std::string_view mlp_size = "intermediate_size";
  std::string_view layers = "num_hidden_layers";
  std::string_view heads = "num_attention_heads";
  std::string_view context_length = "max_position_embeddings";
  Key norm_epsilon{"rms_norm_eps", "attention.layer_norm_rms_epsilon"};
  std::string_view activation = "hidden_act";
};

// The values that transformers gives to the keys that a config.json leaves out.
struct TransformerDefaults {
  TransformerKeys keys{};
  int vocab_size = 0;
  int hidden_size = 4096;
  int mlp_size = 0;  // 0 stands for four times the hidden size.
  int layers = 32;
  int heads = 32;
  int kv_heads = 0;  // 0 stands for as many as `heads`.
  int head_dim = 0;  // 0 stands for the hidden size over `heads`.
  int context_length = 0;
  double norm_epsilon = 1e-6;
  tandem_activation activation = TANDEM_SILU;  // GGUF never says, so it has this one.
  double rope_base = 10000;  // 0 leaves RoPE unread, for a model that has none or reads its own.
  std::optional<TokenId> end_token = std::nullopt;
  bool tied = false;
  bool has_only_experts = false;  // GGUF may then leave out the size of an MLP.
  bool is_hybrid = false;         // GGUF may then give a layer no key-value heads, or no MLP.
  bool has_latents = false;       // `attention` then describes the one rotary key.
};

// For GGUF it leaves the vocabulary's size at 0, since only the embedding's rows tell it.
TransformerConfig read_transformer_config(Config& config, const TransformerDefaults& defaults);

// Reads a flag of config.json, such as "attention_bias".
Bias read_bias(Config& config, std::string_view key, bool json_default = false);

// Throws unless the heads are of a supported size and share the key-value heads evenly.
void check_heads(const Config& config, const AttentionConfig& attention);
// Throws unless the heads together are as wide as the model, as learned positions need.
void check_heads_fill_width(const Config& config, const TransformerConfig& c);

}  // namespace tandem
