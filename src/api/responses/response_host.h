#pragma once

#include <map>
#include <memory>

#include "api/chat/chat_service.h"
#include "api/responses/store.h"
#include "serving/frontend.h"

namespace tandem::api::responses {

class ResponseRun;

// The host has what the routes of Responses and Conversations share. It must outlive the HTTP
// server.
struct ResponseHost {
  // Opens the history.
  ResponseHost(serving::Frontend& server, serving::WorkQueues& work_queues, ChatService& service)
      : frontend(server),
        queues(work_queues),
        chats(service),
        history(history::open(server.options().history)),
        history_calls(history.in_memory ? 1 : history::kDatabaseThreads,
                      serving::WorkQueues::kMostWaiting) {}

  // Returns what is stored under the client's API key.
  [[nodiscard]] Store store_for(const serving::RequestContext& client) {
    return {*history.history, chains, client.owner};
  }

  serving::Frontend& frontend;
  serving::WorkQueues& queues;
  ChatService& chats;
  history::OpenHistory history;
  ChainCache chains;
  // The history has its own threads, so a database that hangs delays only the requests that need
  // it.
  serving::WorkQueue history_calls;
  std::map<history::Key, std::shared_ptr<ResponseRun>> background;
};

}  // namespace tandem::api::responses
