#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "fleet/fleet.h"

namespace tandem::fleet {

struct ManifestOptions {
  std::string name;  // Every object's name starts with this, once it is made a valid label.
  // Where these are not given, the chart's defaults hold.
  std::optional<std::string> image;
  std::optional<uint64_t> cache_bytes;
  std::optional<std::string> cache_class;
  std::optional<std::string> cache_access;
  std::optional<std::filesystem::path> values;  // A YAML file, which adds to the fleet file.
  bool only_values = false;                     // Gives the chart's input in place of its output.
  bool json = false;
};

// Returns the objects that run `profile` in one namespace, as the Helm chart makes them. Workers
// that only other profiles need get no replicas, so applying another profile's manifests switches
// to it.
std::string emit_kubernetes(const Fleet& fleet, const Profile& profile,
                            const ManifestOptions& options);

}  // namespace tandem::fleet
