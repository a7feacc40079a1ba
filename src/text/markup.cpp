#include "text/markup.h"

#include <utility>

#include "text/tool_formats/harmony.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {

Markup::Markup() : tools(&kHermesFormat) {}

void Markup::learn(std::string_view template_source) {
  const auto has = [&](std::string_view text) { return mentions(template_source, text); };
  for (const auto& [start, end] : {std::pair{"<think>", "</think>"},
                                   {"[THINK]", "[/THINK]"},
                                   {"<|channel>thought", "<channel|>"}}) {
    if (!has(start) && !has(end)) continue;
    reasoning_start = start;
    reasoning_end = end;
  }
  const bool reads_tools = has("tools") && has("tool_calls");
  for (const ToolFormat* format : tool_formats()) {
    if (!(reads_tools || format->has_headers()) || !format->recognizes(template_source)) continue;
    tools = format;
    template_has_tools = true;
    if (format->has_headers()) {
      reasoning_start = harmony::kAnalysis;
      reasoning_end = harmony::kNext;
    }
    return;
  }
}

}  // namespace tandem
