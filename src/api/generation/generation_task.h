#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "api/generation/call.h"
#include "serving/offload.h"
#include "serving/routes.h"

namespace tandem::api {

// Reads `body` on another thread, runs the call on `generator`, and sends its reply to `sink`.
void start_generation_task(serving::ResponseSink& sink, serving::WorkQueues& queues,
                           serving::BodyPtr body, std::shared_ptr<Generator> generator,
                           std::function<Call(std::string_view body)> read);

}  // namespace tandem::api
