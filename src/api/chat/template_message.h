#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "api/chat/message.h"

namespace tandem::api {

// A message as a chat template reads it, with its content joined into one text.
struct TemplateMessage {
  std::string role;
  std::string content;
  std::optional<std::string> name;
  std::optional<std::string> reasoning;
  std::optional<std::string> tool_call_id;
  std::vector<ToolCall> tool_calls;
  // These fields are read by one family's templates.
  std::vector<std::pair<std::string_view, std::string>> other_fields;
  // This paragraph follows the content. It is the server's own, so it may hold control tokens.
  MarkedText appendix;

  static TemplateMessage of(std::string role, std::string content) {
    return {std::move(role), std::move(content), {}, {}, {}, {}, {}, {}};
  }
  static TemplateMessage of(const Message& message, std::string content) {
    return {message.role,         std::move(content), message.name, message.reasoning,
            message.tool_call_id, message.tool_calls, {},           {}};
  }
};

using TemplateMessages = std::vector<TemplateMessage>;

}  // namespace tandem::api
