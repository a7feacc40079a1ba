#pragma once

#include "api/chat/tools.h"
#include "api/field.h"

namespace tandem::api::openai {

// Reads `tools`, `tool_choice` and `parallel_tool_calls`.
ToolUse read_tool_use(Fields& body);

}  // namespace tandem::api::openai
