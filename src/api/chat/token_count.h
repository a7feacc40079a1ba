#pragma once

#include <string_view>

#include "api/chat/chat_service.h"

namespace tandem::api {

// Responds with the length of a chat's prompt, as "input_tokens". The response's "object" is
// `object`, a literal, unless that is empty.
void respond_with_token_count(ChatService& chats, ChatRequest request, serving::ResponseSink& sink,
                              std::string_view object);

}  // namespace tandem::api
