#pragma once

#include "api/chat/chat_service.h"
#include "gateway/relay/relay.h"
#include "serving/frontend.h"

namespace tandem::gateway {

// Adds the API that clients use, and the probes.
void add_client_routes(serving::Frontend& frontend, RelayHost& host, serving::WorkQueues& queues,
                       api::ChatService& chats);

}  // namespace tandem::gateway
