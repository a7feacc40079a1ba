#pragma once

#include "models/builder/model_builder.h"

namespace tandem {

// Reads the sizes of the Gated DeltaNet layers.
DeltaShape read_delta_shape(Config& config);

// Records a Gated DeltaNet block, from its input through its output matrix.
Value delta_net(const Scope& layer, const DeltaShape& shape, float epsilon, Value h);

}  // namespace tandem
