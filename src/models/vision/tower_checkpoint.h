#pragma once

#include <filesystem>
#include <optional>

#include "base/hashing.h"
#include "models/checkpoint.h"
#include "models/vision/tower_builder.h"
#include "runtime/exec/op_sequence.h"

namespace tandem {

// The files beside config.json that a model with a vision tower may have.
inline constexpr std::array<std::string_view, 3> kProcessorFiles{
    "processor_config.json", "preprocessor_config.json", "chat_template.json"};

// A step computes no more tokens than this, and an image whose tokens see ahead takes one step.
inline constexpr int kMostTokensSeenAtOnce = 512;

// Returns true if config.json describes a vision tower of a kind that tandem runs.
bool has_known_tower(const JsonValue& config);
// Returns true if tandem runs a vision tower for some model of this GGUF architecture.
bool takes_projector(std::string_view architecture);
// Returns true if the models of this GGUF architecture are published with an mmproj file.
bool usually_has_projector(std::string_view architecture);

struct TowerOptions {
  std::optional<std::filesystem::path> projector;  // An mmproj file.
  std::optional<int> most_tokens;                  // For one image.
};

// The graphs point into `state`, and to the weights of the source that they were recorded with.
struct RecordedTower {
  TowerConfig config;
  std::vector<WeightSpec> weights;
  StateLayout state;
  Graph body;
  Graph projector;
};

// A vision tower's files, checked against the language model that it serves.
class TowerCheckpoint {
 public:
  // Without a projector, the tower is among the files of `text`, which lies at `path`.
  TowerCheckpoint(const Checkpoint& text, const std::filesystem::path& path,
                  const TowerOptions& options);

  [[nodiscard]] const ImageRules& rules() const { return rules_; }
  [[nodiscard]] const ImageInput& input() const { return *text_.image_input; }
  // Returns how many values it gives for each token.
  [[nodiscard]] int64_t token_width() const {
    return int64_t{text_.info.hidden_size} * (1 + input().added_layers);
  }
  [[nodiscard]] const WeightFiles& files() const { return files_; }

  [[nodiscard]] RecordedTower record(WeightSource& source, tandem_type kv) const;
  // A tower is small and feels rounding more than text does, so it keeps at least eight bits.
  [[nodiscard]] WeightPolicy weight_policy(std::optional<WeightFormat> format,
                                           const Pack& pack) const;
  // Estimates the memory of its weights, and of its work on the largest tile.
  [[nodiscard]] uint64_t estimate_bytes(std::optional<WeightFormat> format, const Pack& pack) const;
  // Identifies all that its results depend on, apart from the image and its layout.
  [[nodiscard]] Digest fingerprint(std::optional<WeightFormat> format, tandem_type kv,
                                   const Device& device) const;

 private:
  void open_projector(const std::filesystem::path& path);
  void fit_rules(const TowerConfig& tower, std::optional<int> most_tokens);

  void (*record_)(TowerBuilder&) = nullptr;
  ModelDescription text_;
  std::optional<ModelDefinition> definition_;  // It is set unless an mmproj file has the tower.
  JsonValue processor_ = JsonValue::parse("{}", "");
  GgufMetadata metadata_;
  std::vector<TensorList> tensors_;
  WeightFiles files_;
  std::vector<WeightSpec> weights_;
  ImageRules rules_;
};

}  // namespace tandem
