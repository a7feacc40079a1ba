#pragma once

#include "models/layers/experts.h"
#include "models/text/gemma.h"

// What Gemma 4 shares with its assistant.
namespace tandem {

struct Gemma4Config : GemmaConfig {
  std::vector<int> head_dims;  // This has a value for each layer.
  int first_sharing = 0;       // From this layer on, each reads the keys of the last of its kind.
  // Whether the layers without a window use their keys as values. In GGUF, the tensors decide.
  std::optional<bool> keys_as_values;
  int layer_input_size = 0;       // The width of each layer's own embedding, if it has one.
  bool images_see_ahead = false;  // They do so only in the layers with a window.
  std::optional<ExpertsConfig> experts;
};

Gemma4Config read_gemma4(ModelBuilder& m);

// Multiplies a layer's output by that layer's own factor.
Value scale_layer_output(const Scope& layer, Value x);

// Records one pass of an assistant for the builder's head target. Its one input is the target's
// final state, and its tap stands in for the next one. A row sees the keys up to its position, and
// turns by its coordinate.
Graph record_gemma4_assistant(ModelBuilder& m);

}  // namespace tandem
