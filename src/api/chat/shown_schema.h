#pragma once

#include "api/chat/tools.h"
#include "text/template_traits.h"
#include "text/tool_formats/tool_format.h"

namespace tandem::api {

// Returns the tool as a template should be given it. Some templates show only the schema keywords
// that they know, and cannot follow a $ref. References are then inlined, and whatever else the
// template would drop goes into the nearest description that it shows.
Tool shown_tool(Tool tool, const FormatQuirks& quirks, const TemplateTraits& traits);

}  // namespace tandem::api
