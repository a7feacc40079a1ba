#pragma once

#include <filesystem>
#include <memory>

#include "formats/weight_files.h"
#include "models/builder/weight_policy.h"
#include "models/definition.h"

namespace tandem {

// A text model's files, mapped and checked: the tensors are exactly those that its settings call
// for.
class Checkpoint {
 public:
  // `path` is a folder in transformers' layout, or a GGUF file (any part of a split one).
  static std::unique_ptr<Checkpoint> open(const std::filesystem::path& path);

  Checkpoint(ModelDefinition definition, WeightFiles files,
             const std::optional<JsonValue>& generation_config);

  [[nodiscard]] const ModelDefinition& definition() const { return definition_; }
  [[nodiscard]] const WeightFiles& files() const { return files_; }
  [[nodiscard]] const ModelDescription& description() const { return description_; }
  [[nodiscard]] const ModelInfo& info() const { return description_.info; }
  [[nodiscard]] const std::optional<EncoderConfig>& encoder() const { return description_.encoder; }
  [[nodiscard]] const std::optional<SpeechConfig>& speech() const { return description_.speech; }
  // The context without --max-model-len, if memory allows it.
  [[nodiscard]] int usual_context() const {
    return description_.usual_context.value_or(info().context_length);
  }
  [[nodiscard]] const GenerationDefaults& generation_defaults() const { return generation_; }

  [[nodiscard]] WeightPolicy weight_policy(std::optional<WeightFormat> format,
                                           const Pack& pack) const;

  // Lists the weights that loading takes. It may compare the embedding with an output matrix that
  // the settings call tied, and so read both.
  [[nodiscard]] std::vector<WeightSpec> weights_in_use() const;
  // Reads a tensor by its WeightSpec's name.
  [[nodiscard]] Tensor read(std::string_view name) const;
  // Reads the matrix that gives the logits.
  [[nodiscard]] Tensor read_output_matrix() const;

 private:
  ModelDefinition definition_;
  WeightFiles files_;
  ModelDescription description_;
  GenerationDefaults generation_;
};

}  // namespace tandem
