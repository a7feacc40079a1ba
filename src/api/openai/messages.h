#pragma once

#include "api/chat/chat_request.h"

namespace tandem::api::openai {

// Reads the fields of a chat completion that shape its prompt. `reader` read the body.
ChatRequest read_chat_prompt(Fields& body, jinja::JsonReader& reader);

// Reads the fields of a chat completion that Responses and Messages take too, and refuses those
// that they cannot honour. `stop` is the protocol's field for stop strings.
ChatRequest read_borrowed_fields(Fields& body, const Field& stop);

// Reads one of an assistant's `tool_calls`, whose arguments may be an object or its text.
ToolCall read_tool_call(const Field& field, jinja::JsonReader& reader);

// Reads the settings for reasoning, as OpenAI, OpenRouter, Alibaba or Anthropic spells them.
Thinking read_thinking(Fields& body);

}  // namespace tandem::api::openai
