#pragma once

#include "base/hashing.h"
#include "models/builder/placeholders.h"
#include "models/load_model.h"

namespace tandem {

// Hashes all that decides a model's bits: its graph, the content of its tensors, the formats that
// they and its state are held in, and the numerics. It reads every tensor.
Digest fingerprint(const Checkpoint& checkpoint, const ModelOptions& options, const Device& device);

// These two give a fingerprint's parts, as text.
std::string identify_graph(const Graph& graph, const Placeholders& placeholders);
std::string identify_weights(std::span<const WeightSpec> weights, const WeightPolicy& policy,
                             const WeightFiles& files, ThreadPool& pool);

}  // namespace tandem
