#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace tandem::jinja {

// Throws SyntaxError. `source` is valid UTF-8, with its newlines normalised.
Body parse(std::string_view source);

}  // namespace tandem::jinja
