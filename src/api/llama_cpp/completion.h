#pragma once

#include <string_view>

#include "api/generation/call.h"
#include "api/served_model.h"

namespace tandem::api::llama_cpp {

// These read /completion and /infill, as openai::completion() reads its route.
Call read_completion(std::string_view body, const ServedModel& model, std::string_view request_id,
                     std::string_view tenant);
Call read_infill(std::string_view body, const ServedModel& model, std::string_view request_id,
                 std::string_view tenant);

}  // namespace tandem::api::llama_cpp
