#pragma once

#include "api/responses/response_host.h"

namespace tandem::api::responses {

// Adds /v1/responses and /v1/conversations. `check` may refuse a request that needs the model.
void add_routes(ResponseHost& host, const serving::Route::Check& check);

}  // namespace tandem::api::responses
