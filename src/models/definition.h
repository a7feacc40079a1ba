#pragma once

#include <memory>

#include "formats/gguf_header.h"
#include "models/builder/model_builder.h"
#include "models/generation_defaults.h"

namespace tandem {

struct Architecture;

struct RecordedModel : ModelDescription {
  Graph
      graph;  // It points into `state`, and to the weights of the source that it was recorded with.
  std::optional<Graph> head;  // See Model::head().
  std::vector<Graph> stages;
};

// A model's settings and its files' headers, which are all that recording it takes. No weight is
// read, so a model can be checked and sized before it is downloaded.
class ModelDefinition {
 public:
  // Reads config.json, and asks `files` for those beside it. It has no tensors yet.
  ModelDefinition(const JsonValue& config, const OtherFiles& files);
  // `parts` are all those of a split file, in order.
  explicit ModelDefinition(std::vector<GgufHeader> parts);

  // The folders of sentence-transformers' stages that have weights. Each holds a model.safetensors,
  // whose tensors set_tensors() wants with the folder's name and a slash before their own.
  [[nodiscard]] const std::vector<std::string>& stage_folders() const { return stage_folders_; }

  void set_tensors(std::vector<TensorList> tensors) { tensors_ = std::move(tensors); }

  // Looks for a quantiser's own file of settings, unless config.json has them.
  void read_quantizer_settings(const OtherFiles& files);
  [[nodiscard]] bool has_quantizer_settings() const { return quantization_.has_value(); }

  // Records the model. A bad setting is an Error, and after those so is a tensor that is missing,
  // misshapen or unused. Until there are tensors, it takes them to be just what the settings ask.
  [[nodiscard]] RecordedModel record(WeightSource& source, const RecordOptions& options = {}) const;
  // Records it over placeholders, and drops the graph.
  [[nodiscard]] ModelDescription describe() const;

  // Names config.json, or the first GGUF file.
  [[nodiscard]] std::string file_name() const { return config().file_name(); }

  // These two are for what the files hold beside the language model. A GGUF file has no JSON.
  [[nodiscard]] const std::optional<JsonValue>& json() const { return json_; }
  [[nodiscard]] TensorMap all_tensors() const;

  // `generation_config` is the file of that name, if the model's folder has one.
  [[nodiscard]] GenerationDefaults generation_defaults(
      const ModelDescription& model, const std::optional<JsonValue>& generation_config) const;

 private:
  [[nodiscard]] JsonValue text_config() const;

  [[nodiscard]] Config config() const;

  const Architecture* architecture_ = nullptr;
  std::vector<std::string> stage_folders_;
  std::optional<JsonValue> json_;
  GgufMetadata gguf_;
  std::optional<Quantization> quantization_;
  std::map<std::string, std::optional<JsonValue>, std::less<>> other_files_;
  std::optional<std::vector<TensorList>> tensors_;
};

// The number of values in its weights.
uint64_t parameter_count(const ModelDescription& model);

}  // namespace tandem
