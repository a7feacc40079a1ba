#pragma once

#include "api/anthropic/routes.h"
#include "api/chat/chat_service.h"
#include "api/responses/response_host.h"
#include "api/responses/routes.h"
#include "serving/frontend.h"

namespace tandem::api {

// The protocols that are served through a ChatService, on a worker or a gateway alike. It must
// outlive the HTTP server.
class ChatProtocols {
 public:
  // Opens the history, and adds the routes. `check` may refuse a request that needs the model.
  ChatProtocols(serving::Frontend& frontend, serving::WorkQueues& queues, ChatService& chats,
                const serving::Route::Check& check)
      : responses_(frontend, queues, chats) {
    anthropic::add_routes(frontend.routes(), queues, chats, check);
    responses::add_routes(responses_, check);
  }

  [[nodiscard]] const history::OpenHistory& history() const { return responses_.history; }

 private:
  responses::ResponseHost responses_;
};

}  // namespace tandem::api
