#pragma once

#include <span>

#include "api/chat/message.h"
#include "api/responses/tools.h"

namespace tandem::api::responses {

// Appends items to a chat's messages. Some items bring tools. `reader` parses calls' arguments.
void read_turns(std::span<const Field> items, ToolReader& tools, jinja::JsonReader& reader,
                Messages& messages);

}  // namespace tandem::api::responses
