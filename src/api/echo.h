#pragma once

#include "api/piece.h"
#include "api/prompt.h"

namespace tandem::api {

// The prompt as the start of an answer: its text as it was sent, or else as its tokens spell it.
// The piece has tokens only if there are `scores`.
Piece echo(const Prompt& prompt, const ScoredPrompt* scores, const Tokenizer& tokenizer);

}  // namespace tandem::api
