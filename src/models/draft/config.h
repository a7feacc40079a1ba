#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_config.h"
#include "json/value.h"

namespace tandem {

enum class DraftType : uint8_t { eagle3, dflash };

constexpr std::string_view draft_type_name(DraftType type) {
  return type == DraftType::eagle3 ? "eagle3" : "dflash";
}

// The config.json of a speculators checkpoint. Its flags keep their names there.
struct DraftConfig {
  static constexpr int kMostTaps = 16;
  static constexpr int kLargestBlock = 64;

  DraftType type = DraftType::eagle3;
  ModelConfig layers;  // The draft's own, with its target's width and vocabulary.
  int draft_vocab_size = 0;
  std::vector<int> taps;  // It reads the target's residual stream after this many layers each.
  std::string target_name;
  std::vector<std::string> target_architectures;
  int speculative_tokens = 3;  // As many as it was trained to guess.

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
  // `target_layers` gives the taps of a file that names none.
  static DraftConfig from_json(const JsonValue& json, int target_layers);
  [[nodiscard]] std::string to_json() const;
};

// An early, a middle and a late one, as speculators chooses them.
std::vector<int> default_taps(int target_layers);

}  // namespace tandem
