#pragma once

#include "api/generation/call.h"
#include "api/served_model.h"
#include "rpc/scheduler.h"

namespace tandem::worker {

// The Generate method as a dialect: its reply is frames. `model` must outlive the call.
api::Call read_generate(const rpc::wire::GenerateRequest& request, const api::ServedModel& model,
                        std::string_view tenant);

}  // namespace tandem::worker
