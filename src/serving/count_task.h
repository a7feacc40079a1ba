#pragma once

#include <string_view>

#include "serving/dialect_host.h"

namespace tandem::serving {

// Counts the tokens of a prompt by /tokenize, whose body this is. The reply is an object with
// `members`, which may be empty, and "input_tokens".
void count_tokens(DialectHost& host, Handler& handler, std::string_view tokenize_body,
                  std::string_view members);

}  // namespace tandem::serving
