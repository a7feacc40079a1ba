#pragma once

#include <span>
#include <string>
#include <string_view>

#include "api/model_source.h"

namespace tandem::api::openai {

// These two return the bodies of GET /v1/models and GET /v1/models/NAME.
std::string list_models(std::span<const OfferedModel> models);
std::string show_model(std::string_view name, std::span<const OfferedModel> models);

// Returns the sampling settings of a request that sets none, as a JSON object.
std::string default_sampling(const ServedModel& model);

}  // namespace tandem::api::openai
