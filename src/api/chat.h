#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/field.h"
#include "api/served_model.h"

namespace tandem::api {

struct ToolCall {
  std::optional<std::string> id;
  std::string name;
  jinja::Value arguments;  // A dict, or the text that was not one.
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
  std::optional<bool> thinking;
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

// A dict of extra variables for the template, or undefined. It may not set one that the server
// does.
jinja::Value read_template_arguments(const Field& field);

}  // namespace tandem::api
