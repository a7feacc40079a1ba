#pragma once

#include <span>

#include "api/responses/tools.h"

namespace tandem::api::responses {

// Writes items as a chat's messages, into a list that is open. Some items bring tools.
void write_turns(std::span<const Field> items, ToolReader& tools, JsonWriter& json);

}  // namespace tandem::api::responses
