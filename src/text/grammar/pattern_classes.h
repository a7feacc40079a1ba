#pragma once

#include <optional>

#include "text/grammar/char_set.h"

namespace tandem::grammar {

// A class of a regular expression, which dialects may read differently.
struct CharClass {
  CharSet certain;   // In every dialect.
  CharSet possible;  // In some.

  static CharClass exactly(const CharSet& set) { return {set, set}; }
  // For the letter of \d, \s, \w, \D, \S or \W.
  static std::optional<CharClass> of_escape(char32_t letter);
  // For a name such as "alpha", which Pydantic's engine reads in [[:alpha:]].
  static std::optional<CharClass> of_posix_name(std::string_view name);
  static CharClass dot();

  // With the other cases of its letters.
  [[nodiscard]] CharClass in_any_case() const;

  CharClass operator~() const { return {~possible, ~certain}; }
  CharClass operator|(const CharClass& other) const {
    return {certain | other.certain, possible | other.possible};
  }
};

}  // namespace tandem::grammar
