#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/counter.h"
#include "text/grammar/interned.h"

namespace tandem::grammar {

// A term is a regular expression, and so a set of texts. Equal expressions have equal numbers.
using Term = int32_t;

// Regular expressions with intersection and complement, which become automata by Brzozowski's
// derivatives.
class Terms {
 public:
  static constexpr Term kNoText = 0;
  static constexpr Term kEmptyText = 1;
  static constexpr Term kAnyCharacter = 2;
  static constexpr Term kAnyText = 3;

  explicit Terms(Budget& budget);

  Term character(const CharSet& set);
  Term literal(std::string_view text);
  Term then(Term first, Term second);
  Term either(const std::vector<Term>& terms) { return combine(union_of, terms); }
  Term both(const std::vector<Term>& terms) { return combine(intersection, terms); }
  Term other_than(Term term);
  Term repeat(Term term, int fewest, int most);

  Term starting_with(Term start) { return then(start, kAnyText); }
  Term lacking(Term part) { return other_than(then(kAnyText, starting_with(part))); }
  // Matches any text up to and including the first `end`.
  Term until(Term end);

  // Declares a term that may be used in its own definition, but only after a character.
  Term declare(bool has_empty_text);
  void define(Term declared, Term definition) { definitions_[nodes_[declared][1]] = definition; }

  // Returns the term as a character set, if each of its texts is one character.
  [[nodiscard]] std::optional<CharSet> as_character(Term term) const;
  // Returns the character and the bounds, if the term only repeats one character.
  [[nodiscard]] std::optional<std::pair<Term, Range>> as_run(Term term) const;
  [[nodiscard]] bool has_empty_text(Term term) const { return nullable_[term]; }
  bool has(Term term, std::string_view text);
  Automaton automaton(Term term);
  void spend(size_t steps) { budget_.spend(steps); }
  [[nodiscard]] Budget& budget() const { return budget_; }

 private:
  enum Kind : uint8_t {
    nothing,
    empty,
    one_of,
    sequence,
    union_of,
    intersection,
    complement,
    loop,
    recursive
  };

  Term make(const std::vector<int32_t>& node, bool nullable);
  Term combine(Kind kind, const std::vector<Term>& terms);
  // A term that starts with up to `most` repeats of `body`, where `most` is at least 2, and
  // continues with `rest`.
  struct OptionalRun {
    Term body;
    Term rest;
    int most;
  };
  [[nodiscard]] std::optional<OptionalRun> as_optional_run(Term term) const;
  void drop_shorter_runs(std::vector<Term>& alternatives);
  // Works like then(), but keeps an optional run in front, where a union can compare it with
  // others.
  Term then_exposing_runs(Term first, Term second);
  // Returns the derivative: what may follow `next` in the term's texts.
  Term derive(Term term, char32_t next);
  std::optional<Term> known_derivative(Term term, char32_t next);
  // `derived` has the derivative of each of the term's first parts.
  Term derive_from(Term term, std::span<const Term> derived);
  // Returns the operands that can read the first character.
  [[nodiscard]] std::span<const Term> first_parts(Term term) const;
  // Returns sets of characters within which every character has the same derivative.
  const std::vector<CharSet>& classes_of(Term term);

  Budget& budget_;
  Interned<int32_t> nodes_;  // Each is a kind, and then its operands.
  std::vector<bool> nullable_;
  std::vector<Term> definitions_;
  std::map<CharSet, int32_t> set_numbers_;
  std::vector<const CharSet*> sets_;
  std::unordered_map<uint64_t, Term> derivatives_;
  std::map<std::vector<int32_t>, std::vector<CharSet>> classes_;
};

}  // namespace tandem::grammar
