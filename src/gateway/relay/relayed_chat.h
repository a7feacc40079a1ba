#pragma once

#include "api/chat/chat_service.h"
#include "gateway/relay/relay.h"

namespace tandem::gateway {

// Answers chats through the workers, as streamed chat completions. So a chat of any protocol gets
// a Relay's retries, resumed streams and split prefill, with every kind of worker.
class RelayedChatService final : public api::ChatService {
 public:
  RelayedChatService(RelayHost& host, serving::WorkQueues& queues) : host_(host), queues_(queues) {}

  [[nodiscard]] api::ModelDefaults defaults_of(const std::string& name) const override;
  [[nodiscard]] std::shared_ptr<api::ChatRun> start(api::ChatRequest request,
                                                    const serving::RequestContext& client,
                                                    api::ChatListener& listener) override;

 private:
  RelayHost& host_;
  serving::WorkQueues& queues_;
};

}  // namespace tandem::gateway
