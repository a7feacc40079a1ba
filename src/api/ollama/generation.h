#pragma once

#include "api/ollama/request.h"

namespace tandem::api::ollama {

// Responds to a request to /api/chat or /api/generate, or attaches a task that will.
void start_generation(const Host& host, Request request, serving::ResponseSink& sink);

}  // namespace tandem::api::ollama
