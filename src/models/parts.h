#pragma once

#include <map>
#include <optional>
#include <string>

#include "models/weight_policy.h"
#include "runtime/graph/recorder.h"

namespace tandem {

// What an architecture's file builds with: its weights by name, and the state of its layers.
// Names are GGUF's, without ".weight". Biases are picked up wherever the checkpoint has them.
class Parts {
 public:
  Parts(const Checkpoint& checkpoint, const WeightPolicy& policy, WeightStore& store,
        StateLayout& state, const ModelOptions& options);

  [[nodiscard]] const ModelConfig& config() const { return checkpoint_.config(); }
  [[nodiscard]] bool has(const std::string& name) const {
    return checkpoint_.has(name + ".weight");
  }

  // Asking twice gives the same matrix.
  const Weight& matrix(const std::string& name);
  Linear linear(const std::string& name);
  Norm norm(const std::string& name);

  // For a tensor of one row, by its whole name.
  [[nodiscard]] std::vector<float> values(const std::string& name) const;
  const Vector& vector(std::span<const float> values) { return store_.add_vector(values); }

  // The output matrix, which a tied model shares with its embedding.
  Linear output() { return has("output") ? linear("output") : Linear{&matrix("token_embd")}; }

  [[nodiscard]] tandem_activation activation() const;

  // Turns queries or keys by that layer's RoPE.
  Value rope(Recorder& g, int layer, Value x);

  // Caches a layer's keys and values, and attends to them under that layer's mask. An encoder
  // caches nothing.
  Value self_attention(Recorder& g, int layer, Value q, Value k, Value v);
  // The same, with those that were last cached under such a mask.
  Value attention(Recorder& g, int layer, Value q);

  // Gated DeltaNet, from the layer's normalised input up to its output matrix.
  Value delta_net(Recorder& g, int layer, Value h);

  // A gated MLP. `suffix` follows the names of its three matrices.
  Value mlp(Recorder& g, int layer, Value h, const std::string& suffix = "");
  // The router reads `routed`, and the experts that it chooses read `h`.
  Value experts(Recorder& g, int layer, Value routed, Value h);

  // In the last layer, nothing reads the other rows once its state has been kept.
  Value wanted_rows(Recorder& g, int layer, Value x) const {
    return layer + 1 == config().layers ? g.output_rows(x) : x;
  }

  // Marks the residual stream before each layer and after the last, for drafts to read.
  void mark_residual(Value x) { residuals_.push_back(x); }
  [[nodiscard]] Value residual_after(int layers) const { return residuals_.at(layers); }

 private:
  // What the layers with a window have in common, and so do those without.
  struct Kind {
    std::optional<Value> angles;
    KeySource keys{};
  };

  Kind& kind_of(int layer) { return kinds_[config().windows[layer] > 0 ? 1 : 0]; }
  const Vector* vector_if_present(const std::string& name);
  Linear stack(const std::string& name);

  const Checkpoint& checkpoint_;
  const WeightPolicy& policy_;
  WeightStore& store_;
  StateLayout& state_;
  tandem_type kv_type_;
  bool windows_in_groups_;
  std::map<std::string, const Weight*> matrices_;
  std::array<Kind, 2> kinds_;
  std::vector<Value> residuals_;
};

// "blk.3."
std::string layer_prefix(int layer);

// Whether its sliding layers lie in lanes. Those make the prefix cache coarser, so they are only
// for models that are built around windows.
bool mixes_windows(const ModelConfig& config);

}  // namespace tandem
