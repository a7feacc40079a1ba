#pragma once

#include <string_view>

#include "frontend/dialect_host.h"

namespace tandem::frontend {

// Counts the tokens of a prompt by /tokenize, whose body this is. The reply is an object with
// `members`, which may be empty, and "input_tokens".
void count_tokens(DialectHost& host, Handler& handler, std::string_view tokenize_body,
                  std::string_view members);

}  // namespace tandem::frontend
