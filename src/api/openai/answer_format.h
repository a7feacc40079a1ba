#pragma once

#include "api/chat/output.h"
#include "api/field.h"

namespace tandem::api::openai {

// Reads `response_format`, or what vLLM, SGLang or llama.cpp have in its place. `own` is what
// another protocol's own field asked for, if anything. Two formats are a FieldError.
AnswerFormat read_answer_format(Fields& body, jinja::JsonReader& reader, AnswerFormat own = {});

// Reads a JSON Schema from the members `schema`, `strict`, `name` and `description` of `field`.
AnswerFormat read_schema_format(const Field& field, Fields& members, jinja::JsonReader& reader);

// Returns the format of a `field` that asks for any JSON object.
AnswerFormat any_object_format(const Field& field);

}  // namespace tandem::api::openai
