#pragma once

#include "api/chat/tool_catalog.h"

namespace tandem::api::anthropic {

// Adds one entry of `tools`. With `deferred` it is so whatever it says. Returns its name, or
// nothing for a tool that the model is not given.
std::optional<std::string> add_tool(const Field& field, bool deferred, ToolCatalog& catalog);

// Reads `tools` and `mcp_servers`.
ToolCatalog read_tools(Fields& request);

// Writes `tools`, `tool_choice` and `parallel_tool_calls` as a chat completion's members.
void write_tools(Fields& request, ToolCatalog& catalog, JsonWriter& json);

}  // namespace tandem::api::anthropic
