#pragma once

#include <optional>
#include <span>

#include "text/grammar/grammar.h"

namespace tandem::grammar {

// How many different JSON values the rules can write, up to `limit`. Calls of `skipped` are left
// out. Where the texts are too many to list, each counts as a value.
int count_values(const Grammar& grammar, std::span<const Node> rules, int limit,
                 std::optional<Node> skipped, Budget& budget);

}  // namespace tandem::grammar
