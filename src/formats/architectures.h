#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_config.h"

// What this folder knows about particular architectures: their tensors, in architectures.cpp, and
// the defaults of their config.json, in model_types.cpp.
namespace tandem {

enum class Width : uint8_t {
  one,
  vocab,
  context,
  token_types,
  labels,  // A matrix of one row, and not a vector.
  hidden,
  ffn,
  heads,
  head,
  queries,
  gated_queries,  // Each head is followed by its gate.
  keys,
  qkv,
  experts,
  delta_taps,
  delta_channels,
  delta_heads,
  delta_head,
  delta_values,
  layer_input,
  layer_inputs,
};

// What decides whether a module has a bias.
enum class Bias : uint8_t { never, always, attention_bias, mlp_bias };

// Which layers have a module.
enum class When : uint8_t {
  always,
  attends,
  owns_kv,
  recurrent,
  has_ffn,
  sparse,
  has_layer_input,
  ranks
};

// What transformers stores, of a tensor that GGUF has as it is used.
enum class Stored : uint8_t { same, transposed, less_one, log_of_negative };

// A weight, and perhaps a bias with one value per output.
struct Module {
  std::string_view gguf_name;
  std::string_view transformers_name;
  Width rows;  // Width::one for a vector.
  Width columns;
  Bias bias = Bias::never;
  When when = When::always;
  Stored in_transformers = Stored::same;
  bool interleaved_in_gguf = false;
  bool whole_names = false;  // Neither takes ".weight".
};

// Both take any shape for a module outside the layers.
int64_t width_of(Width width, const ModelConfig& config, const LayerShape& layer);
bool holds(When when, const ModelConfig& config, const LayerShape& layer);

// Each but the first has settings of its own.
enum class Family : uint8_t { plain, qwen35, gemma3, gemma4, gpt_oss, bert };

struct Architecture {
  std::string_view name;  // GGUF's general.architecture.
  Family family = Family::plain;
  bool rotary = true;
  Activation activation = Activation::silu;
  std::string_view gguf_epsilon_key = "attention.layer_norm_rms_epsilon";
  bool gguf_window_covers_all_layers = false;
  int window_period = 0;  // Unless a file says otherwise, all but each n-th layer have the window.
  std::string_view transformers_prefix = "model.";  // A base model's file leaves it out.
  std::string_view transformers_layers = "layers.";
  // NOLINTNEXTLINE(readability-redundant-member-init): lets initialisers leave it out.
  std::string_view transformers_experts{};  // Empty if it never has any.
  std::vector<Module> outer;                // But for the output matrix, which all have alike.
  std::vector<Module> layer;                // But for the experts.
  std::vector<std::string_view> unused_suffixes;  // Buffers that transformers once saved.
  // NOLINTBEGIN(readability-redundant-member-init): lets initialisers leave them out.
  std::vector<std::string_view> unused_prefixes{};  // Heads for other tasks.
  // Other spellings in transformers' names, each with the one that the modules have.
  std::vector<std::pair<std::string_view, std::string_view>> synonyms{};
  // NOLINTEND(readability-redundant-member-init)
};

// What config.json calls each setting.
struct ConfigKeys {
  std::string_view hidden_size = "hidden_size";
  std::string_view ffn_size = "intermediate_size";
  std::string_view layers = "num_hidden_layers";
  std::string_view heads = "num_attention_heads";
  std::string_view context_length = "max_position_embeddings";
  std::string_view norm_epsilon = "rms_norm_eps";
  std::string_view activation = "hidden_act";
  std::string_view used_experts = "num_experts_per_tok";
  std::string_view expert_size = "moe_intermediate_size";
};

enum class WindowRule : uint8_t {
  none,
  all_layers,    // `sliding_window` applies unless it is null.
  if_enabled,    // It applies if `use_sliding_window` is set...
  upper_layers,  // ...and then from `max_window_layers` up.
  periodic,      // See Architecture::window_period.
};

// A `model_type` of config.json, with the values that transformers gives to absent keys.
struct ModelType {
  std::string_view name;  // With "_text" after it, the same is the text part of such a model.
  std::string_view architecture;
  ConfigKeys keys{};
  int vocab_size = 0;
  int hidden_size = 4096;
  int ffn_size = 0;  // 0: four times the hidden size.
  int layers = 32;
  int heads = 32;
  int kv_heads = 0;  // 0: as many as `heads`.
  int head_dim = 0;  // 0: the hidden size over `heads`.
  int context_length = 0;
  double norm_epsilon = 1e-6;
  double rope_base = 10000;
  std::optional<TokenId> end_token = std::nullopt;
  bool tied = false;
  bool attention_bias = false;
  WindowRule windows = WindowRule::none;
  int window = 4096;
  ExpertsShape experts{};
  int layer_input_size = 0;
};

std::span<const Architecture> architectures();
std::span<const ModelType> model_types();

// Null for a name that is not in the table.
template <class Row>
const Row* find_by_name(std::span<const Row> rows, std::string_view name) {
  for (const Row& row : rows) {
    if (row.name == name) return &row;
  }
  return nullptr;
}

inline const Architecture* find_architecture(std::string_view name) {
  return find_by_name(architectures(), name);
}

// "a, b or c", of either table.
template <class Row>
std::string names_of(std::span<const Row> rows) {
  std::string names;
  for (const Row& row : rows) {
    if (!names.empty()) names += &row == &rows.back() ? " or " : ", ";
    names += row.name;
  }
  return names;
}

}  // namespace tandem
