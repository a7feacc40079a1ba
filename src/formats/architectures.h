#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_config.h"

// All that this folder knows about particular architectures. To add one, add its rows to the
// tables in architectures.cpp.
namespace tandem {

enum class Width : uint8_t { one, vocab, context, hidden, ffn, head, queries, keys, qkv };

int64_t width_of(Width width, const ModelConfig& config);

// What decides whether a module has a bias.
enum class Bias : uint8_t { never, always, attention_bias, mlp_bias };

// A weight, and perhaps a bias with one value per output.
struct Module {
  std::string_view gguf_name;
  std::string_view transformers_name;
  Width rows;  // Width::one for a vector.
  Width columns;
  Bias bias = Bias::never;
  bool transposed_in_transformers = false;
  bool interleaved_in_gguf = false;
};

struct Architecture {
  std::string_view name;  // GGUF's general.architecture.
  bool rotary = true;
  Activation activation = Activation::silu;
  std::string_view gguf_epsilon_key = "attention.layer_norm_rms_epsilon";
  bool gguf_window_covers_all_layers = false;
  std::string_view transformers_prefix = "model.";  // A base model's file leaves it out.
  std::string_view transformers_layers = "layers.";
  std::vector<Module> outer;  // But for the output matrix, which all have alike.
  std::vector<Module> layer;
  std::vector<std::string_view> unused_suffixes;  // Buffers that transformers once saved.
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
};

enum class WindowRule : uint8_t {
  none,
  all_layers,    // `sliding_window` applies unless it is null.
  upper_layers,  // It applies from `max_window_layers` up, if `use_sliding_window` is set.
};

// A `model_type` of config.json, with the values that transformers gives to absent keys.
struct ModelType {
  std::string_view name;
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
  std::optional<TokenId> end_token = std::nullopt;
  bool tied = false;
  WindowRule windows = WindowRule::none;
};

std::span<const Architecture> architectures();
std::span<const ModelType> model_types();

// Null for a name that is not in the table.
const Architecture* find_architecture(std::string_view name);
const ModelType* find_model_type(std::string_view name);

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
