#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "runtime/profile/profiler.h"

namespace tandem {

struct ProfilerConfig {
  enum class Kind : uint8_t { trace, cuda };

  Kind kind = Kind::trace;
  std::filesystem::path folder;  // The absolute path that traces are written to.
  ProfileWindow window;
};

// Reads --profiler-config, and returns nothing if it names no profiler. Throws a UsageError.
std::optional<ProfilerConfig> parse_profiler_config(std::string_view json);

// Returns `window` as changed by the body of /start_profile, which may be empty. Throws a
// RequestError.
ProfileWindow parse_profile_window(std::string_view json, ProfileWindow window);

struct ProfilerMakers {
  using Make = std::function<std::unique_ptr<Profiler>(const ProfilerConfig&)>;
  Make trace;
  Make cuda;
};

ProfilerMakers built_in_profilers();

// Returns null without a configuration. Only that chooses the profiler, never the hardware.
std::unique_ptr<Profiler> make_profiler(const std::optional<ProfilerConfig>& config,
                                        const ProfilerMakers& makers = built_in_profilers());

}  // namespace tandem
