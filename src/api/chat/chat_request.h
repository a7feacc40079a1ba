#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/chat/chat.h"
#include "api/chat/output.h"
#include "api/generation/options.h"

namespace tandem::api {

// A request for a chat's next message. Every protocol reads into this, and it depends on no model.
struct ChatRequest {
  std::string model;  // It is empty if the client named none.
  Chat chat;
  std::string messages_field = "messages";  // The client's name for the conversation.
  GenerationOptions options;
  AnswerFormat format;
  bool add_special_tokens = false;
  bool only_counts = false;        // The prompt is only tokenized, and its length reported.
  bool needs_early_usage = false;  // The prompt's length must be known with the first output.
  size_t bytes = 0;                // About how much the request holds, for the choice of a thread.
};

// A chat, rendered and tokenized for one model.
struct PreparedChat {
  GenerationSpec spec;
  jinja::Value variables;  // What the chat template read.
};

// These two may take a second or more, and any thread may call them. A fault is a RequestError.
// Only requests with the same `tenant` share a compiled grammar.
PreparedChat prepare_chat(const ChatRequest& request, const ServedModel& model,
                          std::string_view tenant);
std::vector<TokenId> tokenize_chat(const ChatRequest& request, const ServedModel& model);

}  // namespace tandem::api
