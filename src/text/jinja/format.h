#pragma once

#include "text/jinja/object.h"

namespace tandem::jinja {

// Python's `pattern % values`.
Value percent_format(const Value& pattern, const Value& values);

// Python's `pattern.format(...)`.
Value brace_format(const Value& pattern, const Arguments& arguments);

}  // namespace tandem::jinja
