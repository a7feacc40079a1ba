#pragma once

#include <string>

#include "api/field.h"
#include "json/writer.h"

// What Responses and Messages share in writing a chat completion's body.
namespace tandem::api {

// Begins the body with the fields that every dialect takes as a chat spells them. With
// `only_counts` the body is for /tokenize, and has only those that shape the prompt.
void begin_chat_body(Fields& request, bool only_counts, JsonWriter& json);

// Whichever of the fields is set. They have one meaning, so two that differ are a FieldError.
Field either(const Field& own, const Field& other);

// The JSON of an item or block that tandem has no form for, without what no model can read.
std::string readable_json(const jinja::Value& item);

}  // namespace tandem::api
