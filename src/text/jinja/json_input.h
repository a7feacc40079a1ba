#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "text/jinja/value.h"

namespace tandem::jinja {

// Every string, and every key, is marked as the request's. Invalid UTF-8 and nesting beyond
// kMaxValueDepth are RequestErrors.
Value from_request(const nlohmann::ordered_json& json);

// The same, from the text of a JSON object. `what` names the text in errors.
Value parse_variables(std::string_view json, std::string_view what);

}  // namespace tandem::jinja
