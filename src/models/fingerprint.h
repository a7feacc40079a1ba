#pragma once

#include "base/hashing.h"
#include "models/load_model.h"

namespace tandem {

// Hashes all that decides a model's bits: its graph, the content of its tensors, the formats that
// they and its state are held in, and the numerics. It reads every tensor.
Digest fingerprint(const Checkpoint& checkpoint, const ModelOptions& options, const Device& device);

}  // namespace tandem
