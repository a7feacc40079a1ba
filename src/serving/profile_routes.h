#pragma once

#include <string>
#include <string_view>

#include "runtime/profile/profiler.h"

namespace tandem::serving {

// These two take a request's body and return the response's.
std::string start_profile(std::string_view body, Profiler& profiler);
std::string stop_profile(std::string_view body, Profiler& profiler);

}  // namespace tandem::serving
