#pragma once

#include "text/jinja/syntax.h"

namespace tandem::jinja {

// Runs a template within the current Sandbox. When a Fault is thrown, `line` is where it arose.
MarkedText interpret(const Body& body, const Dict& variables, int& line);

}  // namespace tandem::jinja
