#pragma once

#include <string_view>

#include "text/grammar/terms.h"

namespace tandem::grammar {

inline constexpr size_t kMostPatternBytes = 8192;

enum class Match : uint8_t { whole_text, anywhere };

// ECMAScript and Python read some patterns differently, such as \W, so a text may match in every
// dialect or only in some. Use `every` for a pattern that must match, and `some` for one that must
// not.
enum class Dialects : uint8_t { every, some };

// Returns the term for the texts that a regular expression matches. A pattern that cannot be
// enforced is a RequestError, whose message starts in lower case.
Term read_pattern(std::string_view pattern, Match match, Terms& terms,
                  Dialects dialects = Dialects::every);

}  // namespace tandem::grammar
