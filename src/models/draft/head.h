#pragma once

#include "models/load_model.h"

namespace tandem {

// The files of a head that a model's makers trained to draft for it. It is one more layer of the
// model, or a small assistant that reads the model's own keys and values.
class PredictionHead {
 public:
  // Returns null if the model's own files have no head. These two throw if a head does not fit.
  static std::shared_ptr<const PredictionHead> within(const Checkpoint& target);
  static std::shared_ptr<const PredictionHead> open(const std::filesystem::path& path,
                                                    const Checkpoint& target);
  // Tells whether a file or folder holds a head and no model.
  static bool is_at(const std::filesystem::path& path);
  static bool is_assistant(const JsonValue& config);

  [[nodiscard]] bool shares_cache() const { return !definition_; }
  [[nodiscard]] const WeightFiles& files() const { return files_; }
  [[nodiscard]] std::span<const WeightSpec> weights() const { return weights_; }
  [[nodiscard]] WeightPolicy weight_policy(std::optional<WeightFormat> format,
                                           const Pack& pack) const {
    return {weights_, format, pack};
  }

  [[nodiscard]] RecordedModel record(WeightSource& source, const RecordOptions& options) const;

 private:
  void open_gguf(const std::filesystem::path& path);
  void check(const Checkpoint& target);

  WeightFiles files_;
  std::optional<ModelDefinition> definition_;
  // An assistant has these in place of a definition.
  std::optional<JsonValue> json_;
  GgufMetadata gguf_;
  std::vector<TensorList> tensors_;
  std::vector<WeightSpec> weights_;
};

// A head in memory. It borrows its target's embedding and output matrix.
class LoadedHead {
 public:
  // `target` must have been loaded with the tap kFinalState, and must outlive this.
  LoadedHead(const PredictionHead& head, const Checkpoint& target_file, const Model& target,
             const ModelOptions& options, const Device& device);

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] const StateLayout& state_layout() const { return state_; }
  [[nodiscard]] uint64_t weight_bytes() const { return store_.bytes(); }
  [[nodiscard]] uint64_t content_hash() const { return content_hash_; }
  [[nodiscard]] std::string describe() const;

 private:
  WeightStore store_;
  StateLayout state_;
  Graph graph_;
  bool shares_cache_;
  uint64_t content_hash_ = 0;
};

}  // namespace tandem
