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
  std::string model;  // This is empty if the client named none.
  Chat chat;
  std::string messages_field = "messages";  // The client calls the conversation this.
  GenerationOptions options;
  AnswerFormat format;
  bool add_special_tokens = false;
  bool only_counts = false;        // The prompt is only tokenized, and its length reported.
  bool needs_early_usage = false;  // The prompt's length must be known with the first output.
  size_t bytes = 0;                // The request's rough size decides which thread prepares it.
};

// A chat, rendered and tokenized for one model.
struct PreparedChat {
  GenerationSpec spec;
  jinja::Value variables;  // The chat template read these.
};

// These three may take a second or more, and any thread may call them. A fault is a RequestError.
// Only requests with the same `tenant` share a compiled grammar, or the check of an image.
PreparedChat prepare_chat(const ChatRequest& request, const ServedModel& model,
                          std::string_view tenant);
std::vector<TokenId> tokenize_chat(const ChatRequest& request, const ServedModel& model,
                                   std::string_view tenant);
std::string render_chat_text(const ChatRequest& request, const ServedModel& model,
                             std::string_view tenant);

}  // namespace tandem::api
