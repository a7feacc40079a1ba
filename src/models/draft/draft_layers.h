#pragma once

#include <vector>

#include "models/draft/config.h"
#include "models/layers/transformer.h"

namespace tandem {

// The one definition of a draft, which the engine replays and the trainer differentiates.
struct DraftGraphs {
  Graph from_target;  // Reads the target's taps, and caches keys and values for them.
  Graph from_draft;   // Continues past the target's last position.
};

// Holds what the two graphs of a draft share.
struct Draft {
  ModelBuilder& m;
  const DraftConfig& config;
  // These two are never trained, and are usually the target's.
  const Weight& embedding;
  const Weight& head;
  std::vector<const tandem_kv_layer*> caches;  // One for each layer.
};

// Adds the draft's layers to the builder's state. Weights have the names that speculators gives
// them.
DraftGraphs record_draft(ModelBuilder& m, const DraftConfig& config, const Weight& embedding,
                         const Weight& head);

DraftGraphs record_eagle3(const Draft& draft);
DraftGraphs record_dflash(const Draft& draft);

// Concatenates the target's taps, and projects them to the draft's width.
Value fuse_taps(const Draft& draft);

// Both project `x` with a layer's weights, and leave its keys and values in that layer's cache.
void cache_draft_keys(const Draft& draft, int index, Value x, Value angles);
Value draft_attention(const Draft& draft, int index, Value x, Value angles, Mask mask);

// Records the rest of a layer. The last one keeps only the output rows.
Value finish_draft_layer(const Draft& draft, int index, Value residual, Value attended);

// Offers the logits, and returns the normalised states that give them.
Value offer_draft_logits(const Draft& draft, Value x);

}  // namespace tandem
