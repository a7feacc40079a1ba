#pragma once

#include "api/chat/chat.h"
#include "api/generation/generation_spec.h"

namespace tandem::api {

// The format that an answer must have, and the request's field that asks for it.
struct AnswerFormat {
  grammar::OutputSpec::Answer kind = grammar::OutputSpec::Answer::text;
  jinja::Value rule;
  std::string field;
  std::optional<bool> strict;  // A schema is strict unless the client says otherwise.
  bool is_any_object = false;  // The client asked only for a JSON object.
  // Hosted APIs want a schema's name, and show the model its description.
  std::string name = "output";
  std::optional<Field> description;
};

// These two give `spec` its constraint, if it needs one. A format that cannot be enforced is a
// FieldError.
void constrain_completion(const AnswerFormat& format, const ServedModel& model,
                          GenerationSpec& spec);
// This one also sets the rules for parsing the output. `prompt` is the conversation as the template
// wrote it.
void constrain_chat(const Chat& chat, const MarkedText& prompt, const AnswerFormat& format,
                    const ServedModel& model, GenerationSpec& spec);

}  // namespace tandem::api
