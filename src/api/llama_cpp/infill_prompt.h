#pragma once

#include <optional>
#include <vector>

#include "api/field.h"
#include "api/served_model.h"
#include "text/infill.h"

namespace tandem::api::llama_cpp {

struct InfillPrompt {
  std::vector<TokenId> tokens;
  bool is_truncated = false;
};

// An editor sends as much as it likes, so what the context has no room for is cut: first the oldest
// of the other files, and then the text that is furthest from the cursor.
InfillPrompt read_infill_prompt(Fields& body, const Infill& infill,
                                std::optional<int64_t> max_tokens, const ServedModel& model);

}  // namespace tandem::api::llama_cpp
