#pragma once

#include "engine/scheduler/sequence.h"
#include "engine/speculative/acceptance.h"

// Builds one sequence's draft tokens, from its text and from a draft model.
namespace tandem {

// Cuts the chain before its first token that the sequence's constraint forbids.
void drop_forbidden_drafts(Sequence& sequence);

// Replaces the chain with the tokens that the constraint forces, if these reach further.
void draft_forced_text(Sequence& sequence, int most);

// Takes a draft model's logits for the first place that it has had no say on. Where the text
// suggests another token there, the likelier one is in the chain, and the other is a branch.
// `vocabulary` has each logit's token, unless it is empty. The model has `vocab_size` tokens.
void weigh_in_draft_model(Sequence& sequence, std::span<const float> logits,
                          std::span<const TokenId> vocabulary, int vocab_size,
                          const Acceptance& acceptance);

}  // namespace tandem
