#include "text/markup.h"

#include <utility>

#include "text/tool_formats/tool_format.h"

namespace tandem {

Markup::Markup() : tools(&kHermesFormat) {}

void Markup::learn(std::string_view template_source) {
  const auto has = [&](std::string_view text) { return mentions(template_source, text); };
  for (const auto& [start, end] : {std::pair{"<think>", "</think>"},
                                   {"[THINK]", "[/THINK]"},
                                   {"<mm:think>", "</mm:think>"},
                                   {"<|channel>thought", "<channel|>"}}) {
    if (!has(start) && !has(end)) continue;
    reasoning_start = start;
    reasoning_end = end;
  }
  for (const ToolFormat* format : tool_formats()) {
    // In some formats the server can write earlier calls for a template, and in some list the
    // tools.
    const bool shows_calls =
        has("tool_calls") || format->write_calls != nullptr || format->quirks.calls_in_metadata;
    const bool lists_tools = has("tools") || format->describe_tools != nullptr;
    const bool has_tools = (lists_tools && shows_calls) || format->has_headers();
    if (!has_tools || !format->recognizes(template_source)) continue;
    tools = format;
    template_has_tools = true;
    if (format->has_headers()) {
      reasoning_start = format->headers->reasoning;
      reasoning_end = format->headers->next;
    }
    return;
  }
}

bool may_stand_alone(std::string_view reasoning_end) { return reasoning_end == "</mm:think>"; }

}  // namespace tandem
