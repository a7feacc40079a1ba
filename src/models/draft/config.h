#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "json/value.h"
#include "models/layers/transformer_config.h"

namespace tandem {

struct ModelDescription;

enum class DraftType : uint8_t { eagle3, dflash };

constexpr std::string_view draft_type_name(DraftType type) {
  return type == DraftType::eagle3 ? "eagle3" : "dflash";
}

// The config.json of a speculators checkpoint. Its flags keep their names there.
struct DraftConfig {
  static constexpr int kMostTaps = 16;
  static constexpr int kLargestBlock = 64;

  DraftType type = DraftType::eagle3;
  TransformerConfig layers;  // The draft's layers, with its target's width and vocabulary.
  // True if the file declares Qwen3 layers and not Llama's. DFlash norms Q and K either way.
  bool norms_heads = false;
  int draft_vocab_size = 0;
  std::vector<int> taps;  // Each tap reads the target's residual stream after this many layers.
  std::string target_name;
  std::vector<std::string> target_architectures;
  int speculative_tokens = 3;  // How many tokens in a row it was trained to draft.

  bool norm_before_fc = false;
  bool fc_norm = false;
  bool norm_before_residual = false;
  bool norm_output = false;
  bool embed_requires_grad = false;

  int block_size = 0;
  TokenId mask_token = 0;
  bool sliding_window_non_causal = false;
  bool sample_from_anchor = false;

  static bool is_in(const JsonValue& json) { return json["speculators_model_type"].is_set(); }
  // `target_layers` determines the default taps, for a file that names none.
  static DraftConfig from_json(const JsonValue& json, int target_layers);
  // Returns the config of a new draft with `layer_count` layers like its target's, each with the
  // sliding `window`.
  static DraftConfig for_target(DraftType type, const ModelDescription& target, int layer_count,
                                int window);
  [[nodiscard]] std::string to_json() const;
};

// Throws unless a draft can be trained for the model. `name` names the model in the message.
void check_trainable(const ModelDescription& target, const std::string& name);

// Chooses an early, a middle and a late layer, as speculators does.
std::vector<int> default_taps(int target_layers);

}  // namespace tandem
