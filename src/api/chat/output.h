#pragma once

#include "api/chat/chat.h"
#include "api/generation/generation_spec.h"

namespace tandem::api {

// What an answer has to be, and the field that asks for it.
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

// Each gives the job its constraint, if it needs one. What cannot be enforced is a FieldError.
void constrain_completion(const AnswerFormat& format, const ServedModel& model,
                          GenerationSpec& spec);
// It also has the output parsed. `prompt` is the conversation as the template wrote it.
void constrain_chat(const Chat& chat, const MarkedText& prompt, const AnswerFormat& format,
                    const ServedModel& model, GenerationSpec& spec);

}  // namespace tandem::api
