#pragma once

#include <string>
#include <string_view>

#include "fleet/fleet.h"

namespace tandem::fleet {

inline constexpr size_t kMostFileBytes = 16 << 20;
inline constexpr int kMostWorkers = 1024;  // In one profile.

// A fault is an Error that starts with `file_name` and its line. Settings come as they were
// written, with "true" and "false" as values, for the caller to check against the real flags.
Fleet parse_fleet(std::string_view toml, const std::string& file_name);

}  // namespace tandem::fleet
