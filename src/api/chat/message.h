#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/jinja/value.h"

namespace tandem::api {

struct ToolCall {
  std::optional<std::string> id;
  std::string name;
  jinja::Value arguments;  // A dict, or the text that was not one.
  std::string arguments_text;
};

struct Message {
  std::string role;  // "system", "user", "assistant" or "tool".
  std::string content;
  std::optional<std::string> name;
  std::optional<std::string> reasoning;
  std::optional<std::string> tool_call_id;
  std::vector<ToolCall> tool_calls;

  static Message of(std::string role, std::string content) {
    return {std::move(role), std::move(content), {}, {}, {}, {}};
  }
};
using Messages = std::vector<Message>;

inline void add_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

inline void add_line(std::string& text, std::string_view line) {
  if (!text.empty()) text += '\n';
  text += line;
}

}  // namespace tandem::api
