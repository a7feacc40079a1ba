#pragma once

#include "api/ollama/routes.h"

namespace tandem::api::ollama {

// Adds /api/pull and /api/delete.
void add_change_routes(serving::Frontend& frontend, const std::shared_ptr<const Host>& host);

}  // namespace tandem::api::ollama
