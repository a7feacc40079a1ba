#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace tandem::fleet {

// Block style. A string that YAML could take for anything else is quoted.
std::string to_yaml(const nlohmann::ordered_json& value);

}  // namespace tandem::fleet
