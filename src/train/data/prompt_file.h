#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::train {

// The part of a prompts file that holds one prompt.
struct PromptRecord {
  int64_t line;  // The line where it starts.
  std::string_view text;
  bool is_json;  // Otherwise it is a line of plain text.
};

// Splits a file of plain lines, or of JSON values that stand alone or in lists. A value may span
// lines, and is not checked. `name` starts the messages.
std::vector<PromptRecord> split_prompt_file(std::string_view content, const std::string& name);

}  // namespace tandem::train
