#pragma once

#include <optional>
#include <string>

#include "fleet/fleet.h"

namespace tandem::fleet {

struct ManifestOptions {
  std::string name;  // Starts the name of every object, once it is made fit for that.
  std::string image = "localhost/tandem:latest";
  uint64_t cache_bytes = uint64_t{50} << 30;
  std::optional<std::string> cache_class;
  std::string cache_access = "ReadWriteMany";
  bool json = false;
};

// The objects that run `profile` in one namespace. Workers that only other profiles need get
// Deployments of no pods, so applying another profile's manifests switches to it.
std::string emit_kubernetes(const Fleet& fleet, const Profile& profile,
                            const ManifestOptions& options);

}  // namespace tandem::fleet
