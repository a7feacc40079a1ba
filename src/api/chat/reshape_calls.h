#pragma once

#include "api/chat/template_message.h"
#include "api/chat/tools.h"
#include "text/template_traits.h"
#include "text/tool_formats/tool_format.h"

// The steps of reshape.h that concern calls and their results.
namespace tandem::api {

// For a template that knows nothing of tools: describes them in the system message, and writes
// calls and their results into the messages' text, all in the Hermes format.
void write_tools_as_text(const std::vector<const Tool*>& tools, TemplateMessages& messages);

// For a template that shows calls: what comes before fit_roles(), and what comes after.
void complete_calls(const FormatQuirks& quirks, const TemplateTraits& traits,
                    TemplateMessages& messages);
void fit_calls(const FormatQuirks& quirks, const TemplateTraits& traits,
               TemplateMessages& messages);

}  // namespace tandem::api
