#pragma once

#include "models/load_model.h"

// What a model's graph tells of it before any weight is read.
namespace tandem {

// About how much memory the weights will take.
uint64_t estimate_weight_bytes(const Checkpoint& checkpoint, std::optional<WeightFormat> format,
                               const Pack& pack, int ranks = 1);

// The sizes of a mixture's experts. They are all 0 for any other model.
struct ExpertSizes {
  int count = 0;  // In each layer.
  int used = 0;   // By each token, in each layer.
  int layers = 0;
  // These two are of one expert from every layer.
  uint64_t loaded_bytes = 0;
  uint64_t stored_bytes = 0;
  uint64_t largest_read = 0;  // The bytes of one matrix, as it is stored or once it is transposed.
};

ExpertSizes estimate_experts(const Checkpoint& checkpoint, std::optional<WeightFormat> format,
                             const Pack& pack);

// About how much memory the activations of a step of `rows` will take.
uint64_t estimate_activation_bytes(const Checkpoint& checkpoint, int rows);

// How a sequence's state will lie in pages.
StateLayout state_layout_of(const Checkpoint& checkpoint, tandem_type kv);

// The work of a model's matmuls, attention and recurrences.
struct WorkEstimate {
  DType main_type = DType::f32;  // Most of the bytes that a token reads are held in this type.
  double weight_bytes = 0;       // A step of many tokens reads these.
  double token_bytes = 0;        // A step of one token reads these, with its keys and its state.
  double token_operations = 0;   // A token of a prompt takes these, apart from attention.
  double attention_operations = 0;
};

// Estimates the work for a token that has `position` tokens before it.
WorkEstimate estimate_work(const Checkpoint& checkpoint, const ModelOptions& options,
                           const Pack& pack, int position);

// Throws an Error if the pack is a GPU's, and the model needs more than such a pack has to offer.
// An image model has no `checkpoint`.
void require_pack_fits(const Pack& pack, const std::string& name, const Checkpoint* checkpoint);

}  // namespace tandem
