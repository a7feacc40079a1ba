#pragma once

#include "api/chat/chat_service.h"
#include "api/endpoints.h"
#include "api/keep_alive.h"
#include "api/model_store.h"
#include "serving/frontend.h"

// Ollama's API. Each request becomes a chat, or a request to one of the server's own endpoints.
namespace tandem::api::ollama {

// What a worker or a gateway lends to these routes.
struct Host {
  serving::WorkQueues& queues;
  ChatService& chats;
  serving::Route::Check check;
  std::function<std::string()> list_models;  // Returns the body of /v1/models.
  std::function<void(const Endpoint&, serving::ResponseSink&, const serving::BodyPtr&)> serve;
  // This applies to the request that is about to start.
  std::function<void(serving::RequestContext& client, const std::string& model, KeepAlive)> keep;
  std::function<ModelStore*()> store;  // Returns null if the models were named at the start.
  // Only a gateway has this. It tells every worker, and then the listener.
  std::function<void(const std::string& model, ModelStore::Listener)> unload;
};

void add_routes(serving::Frontend& frontend, Host host);

}  // namespace tandem::api::ollama
