#pragma once

#include "api/chat/chat_service.h"
#include "api/endpoints.h"

// Ollama's API. Each request becomes a chat, or a request to one of the server's own endpoints.
namespace tandem::api::ollama {

// Without a time, a model is kept for ever.
struct KeepAlive {
  std::optional<http::Clock::duration> time;
};

// What a worker or a gateway lends to these routes.
struct Host {
  serving::WorkQueues& queues;
  ChatService& chats;
  serving::Route::Check check;
  std::function<std::string()> list_models;  // Returns the body of /v1/models.
  std::function<void(const Endpoint&, serving::ResponseSink&, const serving::BodyPtr&)> serve;
  // This is empty in a gateway, whose workers decide what they keep.
  std::function<void(const std::string& model, KeepAlive)> keep;
};

void add_routes(serving::Routes& routes, Host host);

}  // namespace tandem::api::ollama
