#pragma once

#include <string_view>

#include "text/grammar/terms.h"

namespace tandem::grammar {

inline constexpr size_t kMostPatternBytes = 4096;

enum class Match : uint8_t { whole_text, anywhere };

// The texts that a regular expression matches, in the syntax that ECMAScript and Python share.
// Where the two differ on a class such as \W, it has only what both put there. What cannot be
// enforced is a RequestError, whose message starts in lower case.
Term read_pattern(std::string_view pattern, Match match, Terms& terms);

}  // namespace tandem::grammar
