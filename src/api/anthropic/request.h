#pragma once

#include <string>
#include <string_view>

// Anthropic's Messages API. A fault in a request is a RequestError.
namespace tandem::api::anthropic {

struct MessageRequest {
  std::string chat_body;
  bool stream = false;
};

MessageRequest read_message_request(std::string_view body);

// For /v1/messages/count_tokens: the body for /tokenize, and the reply to make of its reply.
std::string read_count_request(std::string_view body);
std::string count_reply(std::string_view tokenized);

}  // namespace tandem::api::anthropic
