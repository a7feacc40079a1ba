#pragma once

#include <string_view>

#include "serving/routes.h"

namespace tandem::serving {

// What the console's dashboard polls. docs/reference/console.md has its JSON.
inline constexpr std::string_view kStatsPath = "/tandem/stats";

// The page at / and its files, which hold nothing of the server's and so need no key.
void add_console(Routes& routes);

}  // namespace tandem::serving
