#pragma once

#include "api/generation/choice_delta.h"
#include "api/generation/prompt.h"

namespace tandem::api {

// Returns the prompt as the start of an answer: its text as it was sent, or else as its tokens
// spell it. The delta has tokens only if there are `scores`.
ChoiceDelta echo(const Prompt& prompt, const ScoredPrompt* scores, const Tokenizer& tokenizer);

}  // namespace tandem::api
