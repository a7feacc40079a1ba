#pragma once

#include "engine/scheduler/sequence.h"
#include "engine/speculative/acceptance.h"

// Builds one sequence's draft tokens, from its text and from a draft model.
namespace tandem {

// Cuts the chain before its first token that the sequence's constraint forbids.
void drop_forbidden_drafts(Sequence& sequence);

// Replaces the chain with the tokens that the constraint forces, if these reach further.
void draft_forced_text(Sequence& sequence, int most);

// Says how to read a draft model's logits.
struct DraftReading {
  std::span<const TokenId> vocabulary;  // Each logit's token, unless it is empty.
  int vocab_size;                       // The target's.
  bool wants_branches;
};

// Takes a draft model's logits for the first place that it has had no say on. Where the text
// suggests another token there, the likelier one is in the chain, and the other is a branch.
void weigh_in_draft_model(Sequence& sequence, std::span<const float> logits,
                          const DraftReading& reading, const Acceptance& acceptance);

}  // namespace tandem
