#pragma once

#include "api/chat/tool_catalog.h"

namespace tandem::api::anthropic {

// Writes `system` and `messages` as a chat completion's members. They may add and reveal tools.
void write_turns(Fields& request, ToolCatalog& catalog, JsonWriter& json);

}  // namespace tandem::api::anthropic
