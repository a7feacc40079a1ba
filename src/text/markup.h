#pragma once

#include <string_view>

namespace tandem {

struct ToolFormat;

// Markup says how a model writes what is not its answer: reasoning, and tool calls.
struct Markup {
  Markup();

  const ToolFormat* tools;  // This is never null.
  // If this is false, the server has to describe tools and write earlier calls itself.
  bool template_has_tools = false;
  std::string_view reasoning_start;  // This is empty for a model that does not reason.
  std::string_view reasoning_end;

  // Adds what a chat template's source reveals.
  void learn(std::string_view template_source);
};

// Tells whether a model that skips its reasoning still writes this end marker, without the start.
bool may_stand_alone(std::string_view reasoning_end);

}  // namespace tandem
