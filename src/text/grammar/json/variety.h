#pragma once

#include <optional>
#include <span>

#include "text/grammar/grammar.h"

namespace tandem::grammar {

// Counts the different JSON values that the rules can write, up to `limit`. Calls of `skipped` are
// left out. If there are too many texts to list, each text counts as a value.
int count_values(const Grammar& grammar, std::span<const Node> rules, int limit,
                 std::optional<Node> skipped, Budget& budget);

}  // namespace tandem::grammar
