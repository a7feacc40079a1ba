#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "text/chat_template.h"

namespace tandem::train {

struct FilePrompt {
  int64_t line;
  std::vector<TokenId> tokens;
};

struct PromptModel {
  const Tokenizer* tokenizer;
  // It is null if the model has none. A line of text is then continued.
  const ChatTemplate* chat_template;
  int context_length;
};

// Reads a file of prompts, as JSON or as plain lines. docs/guides/training.md has the forms. The
// first bad prompt is an Error that gives its line number.
std::vector<FilePrompt> read_prompts(const std::filesystem::path& file, const PromptModel& model);

}  // namespace tandem::train
