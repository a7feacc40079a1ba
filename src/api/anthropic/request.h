#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Anthropic's Messages API. A fault in a request is a RequestError.
namespace tandem::api::anthropic {

struct MessageRequest {
  std::string chat_body;
  int64_t max_tokens = 0;
  bool stream = false;
};

// With `only_counts`, as for /v1/messages/count_tokens, the chat's body is one for /tokenize.
MessageRequest read_request(std::string_view body, bool only_counts);

}  // namespace tandem::api::anthropic
