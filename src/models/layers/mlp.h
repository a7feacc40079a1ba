#pragma once

#include "models/builder/model_builder.h"

namespace tandem {

// down(activation(gate(h)) * up(h))
Value gated_mlp(const Scope& layer, const MlpConfig& mlp, Value h);

// down(activation(up(h)))
Value plain_mlp(const Scope& layer, const MlpConfig& mlp, Value h);

}  // namespace tandem
