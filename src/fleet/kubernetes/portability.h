#pragma once

#include "fleet/fleet.h"

namespace tandem::fleet {

// Whether a model's source is a path, and not a name on the hub.
bool is_path(const std::string& source);

// Refuses a fleet whose manifests would show a secret, or whose pods could not write where it says.
// They can write below the `writable` folders. It warns of files that the pods may lack.
void check_portable(const Fleet& fleet, const std::vector<std::string>& writable);

}  // namespace tandem::fleet
