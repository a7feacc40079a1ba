#pragma once

#include <string_view>

#include "api/endpoints.h"

namespace tandem::api::openai {

inline constexpr std::string_view kTokenizePath = "/tokenize";

// Each of these is an Endpoint::Start.
void start_chat_completion(serving::ResponseSink& sink, serving::WorkQueues& queues,
                           serving::BodyPtr body, const ModelLease& model);
void start_completion(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model);
void start_tokenize(serving::ResponseSink& sink, serving::WorkQueues& queues, serving::BodyPtr body,
                    const ModelLease& model);
void start_detokenize(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model);

}  // namespace tandem::api::openai
