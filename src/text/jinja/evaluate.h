#pragma once

#include "text/jinja/scope.h"
#include "text/jinja/syntax.h"

namespace tandem::jinja {

Value evaluate(const Expression& expression, Scope& scope);

// The arguments of a call, filter or test.
Arguments evaluate_arguments(const Expression& call, Scope& scope);

void assign(const Expression& target, Value value, Scope& scope);

}  // namespace tandem::jinja
