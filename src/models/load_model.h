#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "models/checkpoint.h"
#include "runtime/exec/op_sequence.h"

namespace tandem {

struct ModelOptions {
  std::optional<WeightFormat> weights;  // See WeightPolicy.
  tandem_type kv = TANDEM_F16;
  // Model::taps() gives the residual stream after this many layers each. The one after the last
  // layer has only the output rows.
  // NOLINTNEXTLINE(readability-redundant-member-init): lets initialisers leave it out.
  std::vector<int> taps{};
  const StateLayout* target_state = nullptr;  // Set for a draft, whose state follows its target's.
};

// The model runs eagerly; wrap it in a ReplayModel for speed. It does not keep the checkpoint.
std::unique_ptr<Model> load_model(const Checkpoint& checkpoint, const ModelOptions& options,
                                  const Device& device);

}  // namespace tandem
