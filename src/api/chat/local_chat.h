#pragma once

#include "api/chat/chat_service.h"
#include "api/model_source.h"

namespace tandem::api {

// Answers chats with a worker's own models.
class LocalChatService final : public ChatService {
 public:
  explicit LocalChatService(serving::WorkQueues& queues) : queues_(queues) {}

  // This must come before the first chat. `models` must outlive the service.
  void open(ModelSource& models) { models_ = &models; }

  [[nodiscard]] ModelDefaults defaults_of(const std::string& name) const override;
  [[nodiscard]] std::shared_ptr<ChatRun> start(ChatRequest request,
                                               const serving::RequestContext& client,
                                               ChatListener& listener) override;

 private:
  serving::WorkQueues& queues_;
  ModelSource* models_ = nullptr;
};

}  // namespace tandem::api
