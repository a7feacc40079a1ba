#pragma once

#include "api/chat/output.h"
#include "api/field.h"

namespace tandem::api::openai {

// `response_format`, or what vLLM, SGLang or llama.cpp have in its place.
AnswerFormat read_answer_format(Fields& body, jinja::JsonReader& reader);

}  // namespace tandem::api::openai
