#pragma once

#include <optional>

#include "text/grammar/char_set.h"

namespace tandem::grammar {

// A character class of a regular expression, which dialects may read differently.
struct CharClass {
  CharSet certain;   // These match in every dialect.
  CharSet possible;  // These match in at least one.

  static CharClass exactly(const CharSet& set) { return {set, set}; }
  // Returns the class for the letter of \d, \s, \w, \D, \S or \W.
  static std::optional<CharClass> of_escape(char32_t letter);
  // Returns the class for a name such as "alpha", which Pydantic's engine reads in [[:alpha:]].
  static std::optional<CharClass> of_posix_name(std::string_view name);
  static CharClass dot();

  // Returns the class with the other cases of its letters added.
  [[nodiscard]] CharClass in_any_case() const;

  CharClass operator~() const { return {~possible, ~certain}; }
  CharClass operator|(const CharClass& other) const {
    return {certain | other.certain, possible | other.possible};
  }
};

}  // namespace tandem::grammar
