#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "fleet/fleet.h"

namespace tandem::fleet {

// Turns a text into part of a DNS label. Different texts give different labels.
std::string label_for(const std::string& text);

std::string mebibytes(uint64_t bytes);

// Returns the chart's `workers` and `gateway` for a profile. `release` starts every name.
nlohmann::json chart_values(const Fleet& fleet, const Profile& profile, const std::string& release);

}  // namespace tandem::fleet
