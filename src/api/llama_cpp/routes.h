#pragma once

#include <string>
#include <string_view>

#include "api/endpoints.h"

// The routes that only llama.cpp's server has.
namespace tandem::api::llama_cpp {

inline constexpr std::string_view kPropsPath = "/props";

// Each of these is an Endpoint::Start.
void start_completion(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model);
void start_infill(serving::ResponseSink& sink, serving::WorkQueues& queues, serving::BodyPtr body,
                  const ModelLease& model);
void start_apply_template(serving::ResponseSink& sink, serving::WorkQueues& queues,
                          serving::BodyPtr body, const ModelLease& model);

// Returns the body of /props, from a model's entry in /v1/models.
std::string props(std::string_view entry_json, std::string_view chat_template);

}  // namespace tandem::api::llama_cpp
