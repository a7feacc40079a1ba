#pragma once

#include <filesystem>

#include "fleet/fleet.h"

namespace tandem::cli {

// Reads the YAML file of `serve --config`, whose keys are long flags without their dashes. A
// mapping within it becomes JSON. A fault is a UsageError that names the file and the line.
fleet::Settings read_config_file(const std::filesystem::path& path);

}  // namespace tandem::cli
