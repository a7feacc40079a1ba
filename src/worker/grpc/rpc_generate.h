#pragma once

#include "api/generation/call.h"
#include "api/served_model.h"
#include "rpc/scheduler.h"

namespace tandem::worker {

// Reads a request of the Generate method. The call's reply is frames. `model` must outlive the
// call.
api::Call read_generate(const rpc::wire::GenerateRequest& request, const api::ServedModel& model,
                        std::string_view tenant);

}  // namespace tandem::worker
