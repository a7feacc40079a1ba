#pragma once

#include "models/builder/model_builder.h"

namespace tandem {

// Reads the sizes of the Gated DeltaNet layers. `tiled_in_gguf` says whether the converter reorders
// this model's value heads.
DeltaShape read_delta_shape(Config& config, bool tiled_in_gguf);

// Records a Gated DeltaNet block, from its input through its output matrix.
Value delta_net(const Scope& layer, const DeltaShape& shape, float epsilon, Value h,
                tandem_activation gate = TANDEM_SILU);

}  // namespace tandem
