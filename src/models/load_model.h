#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "formats/checkpoint.h"
#include "runtime/exec/model.h"
#include "runtime/exec/op_sequence.h"

namespace tandem {

enum class WeightFormat : uint8_t { f32, bf16, q8, q4 };

struct ModelOptions {
  // A quantised file keeps its values whatever this says, though f32 holds them as floats. For any
  // other file the default is q8.
  std::optional<WeightFormat> weights;
  tandem_type kv = TANDEM_F16;
  // For Model::taps(): the residual stream after this many layers each. That after the last layer
  // has only the output rows.
  // NOLINTNEXTLINE(readability-redundant-member-init): lets initialisers leave it out.
  std::vector<int> taps{};
  const StateLayout* target_state = nullptr;  // Of the model for which this one drafts.
};

// The model runs eagerly; wrap it in a ReplayModel for speed. It does not keep the checkpoint.
std::unique_ptr<Model> load_model(const Checkpoint& checkpoint, const ModelOptions& options,
                                  const Device& device);

// About how much memory the weights will take, without reading them.
uint64_t estimate_weight_bytes(const Checkpoint& checkpoint, std::optional<WeightFormat> format);

}  // namespace tandem
