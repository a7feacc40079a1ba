#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "formats/gguf.h"
#include "formats/model_config.h"
#include "json/value.h"

namespace tandem {

// A model as its configuration describes it, before any tensor has been seen.
struct ModelSettings {
  std::string file_name;
  ModelConfig config;
  GenerationDefaults generation;
  // Which optional tensors there should be. GGUF does not say, so there the tensors decide.
  std::optional<bool> tied;
  std::optional<bool> attention_bias;
  std::optional<bool> mlp_bias;
  std::optional<bool> global_values = true;  // Or else layers without a window use their keys.
  int unused_layers = 0;                     // After the last, for predicting further tokens.
};

// Gives a JSON file of the model's folder, if it has one of that name.
using OtherFiles = std::function<std::optional<JsonValue>(std::string_view name)>;

// Lists the stages of a sentence-transformers model.
inline constexpr std::string_view kModulesFile = "modules.json";

ModelSettings settings_from_json(const JsonValue& whole,
                                 const std::optional<JsonValue>& generation_config,
                                 const OtherFiles& files = nullptr);

// The `transformer_layer_config` of a draft.
ModelConfig draft_layers_from_json(const JsonValue& json);

// `vocab_size` is the number of rows in the embedding.
ModelSettings settings_from_gguf(const GgufMetadata& metadata, int64_t vocab_size);

// The range of a setting, both ends included.
struct Bounds {
  double least;
  double most;

  [[nodiscard]] bool hold(double value) const { return value >= least && value <= most; }
  [[nodiscard]] std::string text() const;
};

namespace bounds {
inline constexpr Bounds kVocab{1, 1 << 22};
inline constexpr Bounds kHidden{1, 1 << 16};
inline constexpr Bounds kFfn{1, 1 << 20};
inline constexpr Bounds kLayers{1, 1 << 10};
inline constexpr Bounds kHeads{1, 1 << 10};
inline constexpr Bounds kHeadDim{1, 512};
inline constexpr Bounds kTokenTypes{1, 1 << 10};
inline constexpr Bounds kExperts{1, 1 << 10};
inline constexpr Bounds kUsedExperts{1, 64};
inline constexpr Bounds kPositions{1, 1 << 24};
inline constexpr Bounds kEpsilon{1e-30, 1};
inline constexpr Bounds kRopeBase{2, 1e15};
inline constexpr Bounds kRopeFactor{1, 1e6};
inline constexpr Bounds kPositive{1e-6, 1e6};
inline constexpr Bounds kTemperature{0, 100};
inline constexpr Bounds kProbability{0, 1};
inline constexpr Bounds kTopK{-1, 1 << 30};  // 0 and -1 both turn it off.
}  // namespace bounds

inline constexpr float kGptOssLimit = 7;

// Whether a setting's name says that the weights were rotated, so that the activations would have
// to be rotated to match. Such a file keeps its architecture's name and its tensors' shapes.
bool names_weight_rotation(std::string_view key);

// Checks what the bounds on single settings cannot, and tidies the end tokens.
void finish(ModelSettings& settings);

// Leaves out biases.
uint64_t parameter_count(const ModelSettings& settings);

}  // namespace tandem
