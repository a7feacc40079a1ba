#pragma once

#include "api/field.h"

namespace tandem::api::responses {

// Returns what a response repeats of its request, with every member that Open Responses requires.
// Sampling settings that the request leaves out are absent, since only the model knows them.
jinja::Dict repeated_settings(Fields& request);

}  // namespace tandem::api::responses
