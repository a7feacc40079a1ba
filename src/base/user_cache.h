#pragma once

#include <filesystem>

#include "base/environment.h"
#include "base/error.h"

namespace tandem {

// Returns tandem's folder in the user's cache, which may not exist yet.
inline std::filesystem::path user_cache_folder() {
  const std::filesystem::path named = environment("XDG_CACHE_HOME").value_or("");
  if (named.is_absolute()) return named / "tandem";
  const std::optional<std::string> home = environment("HOME");
  if (!home) fail("HOME is not set");
  return std::filesystem::path(*home) / ".cache/tandem";
}

}  // namespace tandem
