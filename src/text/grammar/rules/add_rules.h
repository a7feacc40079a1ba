#pragma once

#include <string_view>

#include "text/grammar/builder.h"

namespace tandem::grammar {

// Adds a context-free grammar in GBNF or in Lark, as its first rule shows. No string or pattern of
// it then matches a text that holds `excluded`, unless that is empty. A fault is a RequestError,
// whose message starts in lower case.
Node add_rules(Builder& builder, Node from, std::string_view source,
               Spelling spelling = Spelling::plain, std::string_view excluded = "");

}  // namespace tandem::grammar
