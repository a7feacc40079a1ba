#pragma once

#include <string_view>

#include "text/grammar/terms.h"

namespace tandem::grammar {

inline constexpr size_t kMostPatternBytes = 8192;

enum class Match : uint8_t { whole_text, anywhere };

// Where ECMAScript and Python read a pattern differently, as with \W, a text may match in every
// dialect or only in some. What must match is read in the first way, and what must not in the
// second.
enum class Dialects : uint8_t { every, some };

// The texts that a regular expression matches. What cannot be enforced is a RequestError, whose
// message starts in lower case.
Term read_pattern(std::string_view pattern, Match match, Terms& terms,
                  Dialects dialects = Dialects::every);

}  // namespace tandem::grammar
