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
  const ChatTemplate* chat_template;  // Null if it has none: then a line of text is continued.
  int context_length;
};

// A file of JSON or of plain lines, with prompts for the model's next reply.
// docs/guides/training.md has the forms. The first bad prompt is an Error that has the number of
// its line.
std::vector<FilePrompt> read_prompts(const std::filesystem::path& file, const PromptModel& model);

}  // namespace tandem::train
