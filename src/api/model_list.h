#pragma once

#include <string>

#include "serving/handler.h"

namespace tandem::api {

// Responds with one model or a list of them, in the form of the protocol that the client speaks.
void respond_with_models(serving::Handler& handler, const std::string& openai_json);

}  // namespace tandem::api
