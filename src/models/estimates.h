#pragma once

#include "models/load_model.h"

// What a model's graph tells of it before any weight is read.
namespace tandem {

// About how much memory the weights will take.
uint64_t estimate_weight_bytes(const Checkpoint& checkpoint, std::optional<WeightFormat> format,
                               const Pack& pack);

// About how much memory the activations of a step of `rows` will take.
uint64_t estimate_activation_bytes(const Checkpoint& checkpoint, int rows);

// How a sequence's state will lie in pages.
StateLayout state_layout_of(const Checkpoint& checkpoint, tandem_type kv);

// Throws an Error if the pack is a GPU's, and the model needs more than such a pack has to offer.
// An image model has no `checkpoint`.
void require_pack_fits(const Pack& pack, const std::string& name, const Checkpoint* checkpoint);

}  // namespace tandem
