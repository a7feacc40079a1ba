#pragma once

#include "api/chat/chat.h"
#include "api/chat/tool_catalog.h"

namespace tandem::api::anthropic {

// Reads `system` and `messages` into `chat`. Their blocks may add and reveal tools.
void read_turns(Fields& request, ToolCatalog& catalog, Chat& chat);

}  // namespace tandem::api::anthropic
