#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/chat/message.h"
#include "api/chat/thinking.h"
#include "api/chat/tools.h"
#include "api/field.h"
#include "api/served_model.h"

namespace tandem::api {

// A conversation and the settings of its template, in no dialect's terms.
struct Chat {
  Messages messages;
  bool add_generation_prompt = true;
  bool continues = false;  // The last message is the start of the answer.
  ToolUse tool_use;
  Thinking thinking;
  std::optional<std::string> verbosity;  // "low", "medium" or "high".
  jinja::Value template_arguments;       // A dict, or undefined.

  // What the chat template reads. The request's arguments overrule its thinking settings, which
  // overrule the operator's arguments.
  [[nodiscard]] jinja::Value variables(const ServedModel& model) const;
};

// What stands in a conversation for an image or the like. Clients resend history for ever, so to
// refuse an old one would end the conversation. Only one that `is_new`, in a user's
// turn that has no answer yet, is a FieldError.
ContentPart omit_medium(const Field& field, std::string_view medium, bool is_new);

// How many of a request's messages come before the end of the last answer. A last message that is
// to be continued is no answer yet.
size_t count_answered(std::span<const Field> messages, bool continues,
                      bool (*is_answer)(const Field& message));
bool has_assistant_role(const Field& message);

// A dict of extra variables for the template, or undefined. It may not set one that the server
// does.
jinja::Value read_template_arguments(const Field& field);

}  // namespace tandem::api
