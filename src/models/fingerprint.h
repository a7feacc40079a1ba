#pragma once

#include "base/hashing.h"
#include "models/load_model.h"

namespace tandem {

// Names all that decides a model's bits: its settings, the content of its tensors, the formats that
// they and its state are held in, and the numerics. Reads every tensor.
Digest fingerprint(const Checkpoint& checkpoint, const ModelOptions& options, const Device& device);

}  // namespace tandem
