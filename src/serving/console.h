#pragma once

#include <string_view>

#include "serving/routes.h"

namespace tandem::serving {

// The console's dashboard polls this route. docs/reference/console.md describes its JSON.
inline constexpr std::string_view kStatsPath = "/tandem/stats";

// Adds the page at / and its files. They hold none of the server's data, and so need no key.
void add_console(Routes& routes);

}  // namespace tandem::serving
