#pragma once

#include <string_view>

#include "api/endpoints.h"
#include "api/generation/call.h"

namespace tandem::api::openai {

inline constexpr std::string_view kTokenizePath = "/tokenize";

// Starts a request that generates text. See completions.h for `read`.
using ReadCall = Call (*)(std::string_view body, const ServedModel& model,
                          std::string_view request_id, std::string_view tenant);
void start_call(ReadCall read, serving::ResponseSink& sink, serving::WorkQueues& queues,
                serving::BodyPtr body, const ModelLease& model);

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
