#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/field.h"
#include "api/served_model.h"
#include "api/tools.h"

namespace tandem::api {

struct ToolCall {
  std::optional<std::string> id;
  std::string name;
  jinja::Value arguments;  // A dict, or the text that was not one.
  std::string arguments_text;
};

struct Message {
  std::string role;                    // "system", "user", "assistant" or "tool".
  std::optional<std::string> content;  // Only an assistant's may be absent.
  std::optional<std::string> name;
  std::optional<std::string> reasoning;
  std::optional<std::string> tool_call_id;
  std::vector<ToolCall> tool_calls;
};

// A conversation and the settings of its template, in no dialect's terms.
struct Chat {
  std::vector<Message> messages;
  bool add_generation_prompt = true;
  bool continues = false;  // The last message is the start of the answer.
  ToolUse tool_use;
  std::optional<bool> thinking;
  std::optional<int64_t> thinking_budget;  // In tokens.
  std::optional<std::string> reasoning_effort;
  jinja::Value template_arguments;  // A dict, or undefined.

  // What the chat template reads. The request's arguments overrule its thinking settings, which
  // overrule the operator's arguments.
  [[nodiscard]] jinja::Value variables(const ServedModel& model) const;
};

// Many templates allow one system message, at the start. So the leading ones are merged, and a
// later one joins the user or tool turn before it, or else the one after it, or else becomes a user
// turn. It stays where it was, so that the prefix before it stays cached.
std::vector<Message> fold_system_messages(std::vector<Message> messages);

// What stands in a conversation for an image or the like. Clients resend history for ever, so to
// refuse an old one would end the conversation. Only one that `is_new` is a FieldError.
std::string omit_medium(const Field& field, std::string_view medium, bool is_new);

// A dict of extra variables for the template, or undefined. It may not set one that the server
// does.
jinja::Value read_template_arguments(const Field& field);

}  // namespace tandem::api
