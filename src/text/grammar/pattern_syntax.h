#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/pattern.h"

namespace tandem::grammar {

// A parsed regular expression. Any part without an assertion is already a plain term.
struct Syntax {
  enum Kind : uint8_t {
    plain,
    start,
    end,
    ahead,
    not_ahead,
    behind,
    not_behind,
    sequence,
    choice,
    repetition
  };

  Kind kind = plain;
  Term term = Terms::kEmptyText;
  Range repeats;
  std::vector<Syntax> parts;

  static Syntax of(Term term) { return {plain, term, {}, {}}; }
  static Syntax of(Kind kind, std::vector<Syntax> parts) {
    return {kind, Terms::kNoText, {}, std::move(parts)};
  }
};

// An invalid pattern is a RequestError, whose message starts in lower case.
Syntax parse_pattern(std::string_view pattern, Match match, Terms& terms, Dialects dialects);

}  // namespace tandem::grammar
