#pragma once

#include "api/chat/template_message.h"
#include "api/chat/tools.h"
#include "text/template_traits.h"
#include "text/tool_formats/tool_format.h"

// These are the steps of reshape.h that concern tool calls and their results.
namespace tandem::api {

// Serves a template that has no tools: describes them in the system message, and writes calls and
// their results into the messages' text, between <tool_call> and <tool_response> tags.
void write_tools_as_text(const std::vector<const Tool*>& tools, TemplateMessages& messages);

// Serves a template that lists the tools but drops "tool_calls": puts the calls where it shows
// them, as the model wrote them. This runs after fit_roles().
void write_calls_for_template(const ToolFormat& format, TemplateMessages& messages);

// Serves a format with the quirk `tools_in_system_message`.
void put_tools_in_system_message(const std::vector<const Tool*>& tools, TemplateMessages& messages);

// Serves a template that shows calls but does not list the tools. This runs after fit_roles().
void describe_tools_for_template(const ToolFormat& format, const std::vector<const Tool*>& tools,
                                 TemplateMessages& messages);

// These two serve a template that shows calls. The first runs before fit_roles(), and the second
// after.
void complete_calls(const FormatQuirks& quirks, const TemplateTraits& traits,
                    TemplateMessages& messages);
void fit_calls(const FormatQuirks& quirks, const TemplateTraits& traits,
               TemplateMessages& messages);

}  // namespace tandem::api
