#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/chat/chat_images.h"
#include "api/chat/thinking.h"
#include "api/chat/tools.h"
#include "api/field.h"
#include "api/served_model.h"

namespace tandem::api {

// A conversation and the settings of its template, independent of any protocol.
struct Chat {
  Messages messages;
  bool add_generation_prompt = true;
  bool continues = false;  // The last message is the start of the answer.
  ToolUse tool_use;
  Thinking thinking;
  std::optional<std::string> verbosity;  // This is "low", "medium" or "high".
  jinja::Value template_arguments;       // This is a dict, or undefined.

  // Returns the variables that the chat template reads. The request's arguments overrule its
  // thinking settings, which overrule the operator's arguments.
  [[nodiscard]] jinja::Value variables(const ServedModel& model, ChatImages& images) const;
  [[nodiscard]] bool has_images() const;
};

// Returns a placeholder for a medium that no model reads. Clients resend their whole history, so
// refusing an old one would end the conversation. Only a medium that `is_new`, in a user's turn
// that has no answer yet, is a FieldError.
ContentPart omit_medium(const Field& field, std::string_view medium, bool is_new);

// Returns the part for the image at `field`. Without a `url` it is treated as omit_medium() does.
ContentPart image_part(const Field& field, std::optional<std::string_view> url, bool is_new,
                       bool low_detail = false);

// Counts a request's messages up to and including the last answer. A last message that is to be
// continued does not count as an answer.
size_t count_answered(std::span<const Field> messages, bool continues,
                      bool (*is_answer)(const Field& message));
bool has_assistant_role(const Field& message);

// Reads a dict of extra variables for the template, or returns undefined. The dict may not set a
// variable that the server sets.
jinja::Value read_template_arguments(const Field& field);

}  // namespace tandem::api
