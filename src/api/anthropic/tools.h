#pragma once

#include "api/chat/tool_catalog.h"

namespace tandem::api::anthropic {

// Adds one entry of `tools`. `deferred` defers the tool, whatever the entry says. Returns its name,
// or nothing for a tool that the model is not given.
std::optional<std::string> add_tool(const Field& field, bool deferred, ToolCatalog& catalog);

// Reads `tools` and `mcp_servers`.
ToolCatalog read_tools(Fields& request);

// Reads the choice of tools, once the messages have added theirs to the catalog.
ToolUse read_tool_use(Fields& request, ToolCatalog& catalog);

}  // namespace tandem::api::anthropic
