#pragma once

#include <string>

#include "fleet/fleet.h"

namespace tandem::fleet {

// Refuses a fleet that splits a model in a way that cannot work. It takes checked settings. A fault
// is an Error that starts with `file_name` and the line.
void check_splitting(const Fleet& fleet, const std::string& file_name);

}  // namespace tandem::fleet
