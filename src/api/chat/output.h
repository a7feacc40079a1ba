#pragma once

#include "api/chat/chat.h"
#include "api/generation/generation_spec.h"

namespace tandem::api {

// What an answer has to be, and the field that asks for it.
struct AnswerFormat {
  grammar::OutputSpec::Answer kind = grammar::OutputSpec::Answer::text;
  jinja::Value rule;
  std::string field;
  bool is_strict = true;
};

// Each gives the job its constraint, if it needs one. What cannot be enforced is a FieldError.
void constrain_completion(const AnswerFormat& format, const ServedModel& model,
                          GenerationSpec& spec);
// It also has the output parsed. `prompt` is the conversation as the template wrote it.
void constrain_chat(const Chat& chat, const MarkedText& prompt, const AnswerFormat& format,
                    const ServedModel& model, GenerationSpec& spec);

}  // namespace tandem::api
