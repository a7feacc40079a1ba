#pragma once

#include <span>

#include "api/chat/local_chat.h"
#include "api/chat_protocols.h"
#include "api/endpoints.h"
#include "api/model_source.h"
#include "serving/frontend.h"
#include "serving/offload.h"
#include "serving/profile_routes.h"

namespace tandem::api {

// The routes of a server that has models. They must outlive the HTTP server.
class ModelRoutes {
 public:
  // `profiler` may be null. It and the rows of `table` must outlive this.
  ModelRoutes(serving::Frontend& frontend, Profiler* profiler,
              std::span<const Endpoint> table = endpoints());

  // Every request gets 503 until this is called. `models` must outlive the routes.
  void open(ModelSource& models);
  // Throws the StatusError for a request that the models cannot serve now.
  void check_available() const;
  [[nodiscard]] const history::OpenHistory& history() const { return protocols_.history(); }

  // The models are there once check_available() has passed.
  [[nodiscard]] ModelSource& models() const { return *models_; }
  [[nodiscard]] serving::WorkQueues& queues() { return queues_; }
  // Throws a StatusError if the server has no profiler.
  [[nodiscard]] Profiler& profiler() const;

 private:
  using Profile = std::string (*)(std::string_view body, Profiler& profiler);

  void add(std::string_view method, std::string_view pattern, serving::Route::Serve serve,
           serving::Route::Access access = serving::Route::Access::client);
  void add_profile(std::string_view pattern, Profile profile);
  void add_ollama_routes();
  bool rescan_first(serving::Handler& handler, const serving::BodyPtr& body);
  void serve(const Endpoint& endpoint, serving::ResponseSink& sink, const serving::BodyPtr& body);

  serving::Frontend& frontend_;
  Profiler* profiler_;
  ModelSource* models_ = nullptr;
  serving::WorkQueues queues_;
  LocalChatService chats_;
  ChatProtocols protocols_;
};

}  // namespace tandem::api
