#pragma once

#include "bench/harness.h"
#include "engine/engine.h"
#include "train/data/prompts.h"

namespace tandem::bench {

// Answers each prompt once on each engine, one at a time, and compares the time that their decoding
// took. It is an Error if any two answers differ.
Json evaluate_draft(Engine& plain, Engine& drafted, std::span<const train::FilePrompt> prompts,
                    const GenerationRequest& settings);

std::string describe_draft_result(const Json& result);

}  // namespace tandem::bench
