#pragma once

#include <string_view>

#include "api/served_model.h"

namespace tandem::api::openai {

// These read --override-generation-config and --default-chat-template-kwargs into `model`. A
// mistake is a UsageError.
void set_generation_defaults(std::string_view json, ServedModel& model);
void set_template_arguments(std::string_view json, ServedModel& model);

}  // namespace tandem::api::openai
