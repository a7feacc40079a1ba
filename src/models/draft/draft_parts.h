#pragma once

#include <string>
#include <vector>

#include "models/draft/config.h"
#include "runtime/graph/recorder.h"
#include "runtime/graph/state_layout.h"

namespace tandem {

// Where a draft's weights come from: a checkpoint when it serves, and the trainer when it learns.
// Names are those of speculators, without ".weight". Asking twice gives the same weight.
class DraftWeights {
 public:
  virtual ~DraftWeights() = default;

  virtual const Weight& matrix(const std::string& name, int64_t rows, int64_t columns) = 0;
  virtual const Vector& gain(const std::string& name, int64_t width) = 0;

  // These are never trained.
  virtual const Weight& embedding() = 0;
  virtual const Weight& head() = 0;
  virtual const Vector& constant(std::span<const float> values) = 0;
};

// The one definition of a draft, which the engine replays and the trainer differentiates.
struct DraftGraphs {
  Graph from_target;  // Its inputs are the target's taps, and it leaves their keys and values.
  Graph from_draft;   // Goes on from there, where the target has not been.
};

// What a draft's file builds with. `at` is a layer's prefix, such as "layers.0.".
class DraftParts {
 public:
  // Adds the draft's layers to `state`.
  DraftParts(const DraftConfig& config, DraftWeights& weights, StateLayout& state,
             tandem_type kv_type);

  [[nodiscard]] const DraftConfig& config() const { return config_; }
  [[nodiscard]] int width() const { return config_.layers.hidden_size; }
  static std::string prefix(int layer);

  Value embed(Recorder& g) { return g.embed_tokens(weights_.embedding()); }
  Value rope_table(Recorder& g);
  Value norm(Recorder& g, const std::string& name, Value x);
  Value linear(Recorder& g, const std::string& name, Value x, int64_t outputs);

  // The target's taps, joined and brought to the draft's width.
  Value fuse_taps(Recorder& g);

  // Both project `x` with a layer's weights. The first leaves keys and values in its cache.
  void cache(Recorder& g, int layer, Value x, Value angles);
  Value attend(Recorder& g, int layer, Value x, Value angles, Mask mask);
  // The rest of a layer. The last one keeps only the output rows.
  Value finish_layer(Recorder& g, int layer, Value residual, Value attended);

  // Offers the logits, and returns the normalised states that give them.
  Value offer_logits(Recorder& g, Value x);

 private:
  Value project_heads(Recorder& g, const std::string& name, Value x, int heads, Value angles);

  const DraftConfig& config_;
  DraftWeights& weights_;
  std::vector<const tandem_kv_layer*> caches_;
  const Vector* frequencies_;
};

DraftGraphs record_eagle3(DraftParts& w);
DraftGraphs record_dflash(DraftParts& w);

DraftGraphs record_draft(const DraftConfig& config, DraftWeights& weights, StateLayout& state,
                         tandem_type kv_type);

}  // namespace tandem
