#pragma once

#include <string_view>

#include "api/chat/chat_request.h"

namespace tandem::api::anthropic {

struct MessageRequest {
  ChatRequest chat;
  bool stream = false;
};

// Reads the body of /v1/messages, or with `only_counts`, that of /v1/messages/count_tokens. A fault
// in it is a RequestError.
MessageRequest read_request(std::string_view body, bool only_counts);

}  // namespace tandem::api::anthropic
