#pragma once

#include <map>
#include <string>

#include "models/weight_policy.h"
#include "runtime/recorder.h"

namespace tandem {

// What an architecture's file builds with: its weights by name, and the state of its layers.
// Names are GGUF's, without ".weight". Biases are picked up wherever the checkpoint has them.
class Parts {
 public:
  Parts(const Checkpoint& checkpoint, const WeightPolicy& policy, WeightStore& store,
        StateLayout& state, tandem_type kv_type)
      : checkpoint_(checkpoint), policy_(policy), store_(store), state_(state), kv_type_(kv_type) {}

  [[nodiscard]] const ModelConfig& config() const { return checkpoint_.config(); }
  [[nodiscard]] bool has(const std::string& name) const {
    return checkpoint_.has(name + ".weight");
  }

  // Asking twice gives the same matrix.
  const Weight& matrix(const std::string& name);
  Linear linear(const std::string& name);
  Norm norm(const std::string& name);

  // The output matrix, which a tied model shares with its embedding.
  Linear output() { return has("output") ? linear("output") : Linear{&matrix("token_embd")}; }

  // The table for rope(), with the model's base and scaling.
  Value rope_table(Recorder& g);

  [[nodiscard]] tandem_activation activation() const;

  // Caches a layer's keys and values, and attends to them under that layer's mask.
  Value self_attention(Recorder& g, int layer, Value q, Value k, Value v);

  // Marks the residual stream before each layer and after the last, for drafts to read.
  void mark_residual(Value x) { residuals_.push_back(x); }
  [[nodiscard]] Value residual_after(int layers) const { return residuals_.at(layers); }

 private:
  const Vector* vector_if_present(const std::string& name);

  const Checkpoint& checkpoint_;
  const WeightPolicy& policy_;
  WeightStore& store_;
  StateLayout& state_;
  tandem_type kv_type_;
  std::map<std::string, const Weight*> matrices_;
  std::vector<Value> residuals_;
};

// "blk.3."
std::string layer_prefix(int layer);

}  // namespace tandem
