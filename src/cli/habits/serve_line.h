#pragma once

#include "cli/command.h"

namespace tandem::cli {

// Returns the arguments of `tandem serve` in its own `flags`. Those of other servers are translated
// or refused, and the settings of --config are added unless the arguments override them. `notes`
// gets what should be logged about that.
Arguments translate_serve_line(const Arguments& arguments, const Flags& flags,
                               std::vector<std::string>& notes);

}  // namespace tandem::cli
