#pragma once

#include <optional>
#include <string>

#include "fleet/fleet.h"

namespace tandem::fleet {

struct ManifestOptions {
  std::string name;  // Every object's name starts with this, once it is made a valid label.
  std::string image = "localhost/tandem:latest";
  uint64_t cache_bytes = uint64_t{50} << 30;
  std::optional<std::string> cache_class;
  std::string cache_access = "ReadWriteMany";
  bool json = false;
};

// Returns the objects that run `profile` in one namespace. Workers that only other profiles need
// get no replicas, so applying another profile's manifests switches to it.
std::string emit_kubernetes(const Fleet& fleet, const Profile& profile,
                            const ManifestOptions& options);

}  // namespace tandem::fleet
