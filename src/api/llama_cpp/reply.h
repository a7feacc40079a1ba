#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/generation/call.h"
#include "api/generation/generation_spec.h"

namespace tandem::api::llama_cpp {

struct ReplyForm {
  std::string model;
  bool stream = false;
  bool has_tokens = false;
  bool is_truncated = false;
  // These two end the answer at a later line: one that is indented less, or any once the time is
  // up.
  int64_t least_indent = 0;
  std::optional<double> most_milliseconds;
  std::vector<std::string> fields;  // If there are any, the last event has only these paths.
};

// The tokenizer must outlive the result.
std::unique_ptr<Reply> make_reply(GenerationSpec spec, ReplyForm form, const Tokenizer& tokenizer);

}  // namespace tandem::api::llama_cpp
