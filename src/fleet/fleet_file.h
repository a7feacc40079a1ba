#pragma once

#include <string>
#include <string_view>

#include "fleet/fleet.h"

namespace tandem::fleet {

inline constexpr size_t kMostFileBytes = 16 << 20;
inline constexpr int kMostWorkers = 1024;  // It applies to each profile, and every rank counts.

// A mistake is an Error that starts with `file_name` and the line. Settings are returned as they
// were written, with "true" and "false" as values, for the caller to check against the real flags.
Fleet parse_fleet(std::string_view toml, const std::string& file_name);

}  // namespace tandem::fleet
