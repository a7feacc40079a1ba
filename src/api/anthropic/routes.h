#pragma once

#include "api/chat/chat_service.h"
#include "serving/routes.h"

namespace tandem::api::anthropic {

// Tells whether the client expects Anthropic's forms. Both Anthropic and OpenAI have /v1/models.
bool is_spoken_in(const http::Request& request);

// Adds /v1/messages, its token count, and its form of errors. `check` may refuse a request.
void add_routes(serving::Routes& routes, serving::WorkQueues& queues, ChatService& chats,
                const serving::Route::Check& check);

}  // namespace tandem::api::anthropic
