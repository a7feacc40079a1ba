#pragma once

#include "engine/generator.h"
#include "train/data/prompts.h"

namespace tandem::train {

inline constexpr int kLongestOwnPrompt = 768;  // In tokens, with a template's text and any tools.

struct PromptWriter {
  Generator& generator;
  PromptModel model;
  std::vector<TokenId> end_tokens;
  uint64_t seed;
  int batch;
  const std::atomic<bool>* interrupted;
};

// Has the model write `count` prompts, and returns them as lines for read_prompts(). Each begins
// with a few words of ours, which spread them over tasks, topics, languages and tools. Those depend
// only on its number, counted from `first`.
std::string write_own_prompts(const PromptWriter& writer, int64_t first, int count);

}  // namespace tandem::train
