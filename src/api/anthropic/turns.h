#pragma once

#include "api/field.h"
#include "api/json_writer.h"

namespace tandem::api::anthropic {

// Writes `system` and `messages` as a chat completion's members.
void write_turns(Fields& request, JsonWriter& json);

}  // namespace tandem::api::anthropic
