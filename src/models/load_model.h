#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "models/checkpoint.h"
#include "runtime/exec/op_sequence.h"

namespace tandem {

struct ModelOptions {
  std::optional<WeightFormat> weights;  // See WeightPolicy.
  std::optional<tandem_type> kv{};      // As --kv says it. See kv_type().
  // Model::taps() gives the residual stream after this many layers each. The one after the last
  // layer has only the output rows. kFinalState may be the only tap.
  std::vector<int> taps{};
  const StateLayout* target_state = nullptr;  // Set for a draft, whose state follows its target's.
  int context = 0;            // --max-model-len, if it is given. LongRoPE depends on it.
  bool takes_images = false;  // This changes no result for text.
  // These two change no result.
  Sharding sharding{};
  // Above 0, only this many of a layer's experts are in memory, and the others are read as they are
  // needed. It cannot go with shards for ranks.
  int expert_slots = 0;
  bool takes_adapters = false;  // This changes no result for a row without one.
};

// Returns the type of the KV cache. On a standard pack, eight bits are the default and are rotated.
// Other packs have f16 by default.
tandem_type kv_type(const ModelOptions& options, const Pack& pack);

// These convert to and from the names that --kv takes.
std::string_view kv_name(tandem_type type);
std::optional<tandem_type> kv_named(std::string_view name);

// The model runs eagerly; wrap it in a ReplayModel for speed. It does not keep the checkpoint.
std::unique_ptr<Model> load_model(const Checkpoint& checkpoint, const ModelOptions& options,
                                  const Device& device);

}  // namespace tandem
