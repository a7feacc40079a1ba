#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/rules/rule_set.h"

namespace tandem::grammar {

// Reads what GBNF and Lark have in common. A fault is a RequestError that names its line.
class RuleScanner {
 public:
  static constexpr int kMostDepth = 64;

  RuleScanner(std::string_view text, RuleSet& rules) : rules_(rules), rest_(text), text_(text) {}

  // Skips spaces and comments.
  void skip_blanks(bool line_breaks_too);
  bool take(std::string_view word);
  void expect(std::string_view word);
  // Returns nothing if no name comes next.
  std::string_view take_name();
  // Reads a character, which may be an escape.
  char32_t take_character();
  // Reads up to and including the closing quote.
  std::string take_string();
  std::optional<int> take_count();
  // Reads any of *, +, ? and {m,n} after an item, which lies in `depth` groups.
  Expression take_repeats(Expression item, int depth);
  Expression repeated(Expression item, Range repeats);
  void define(std::string_view name, Expression body);
  void check_depth(int depth) const;
  [[noreturn]] void reject(std::string_view fault) const;

 protected:
  RuleSet& rules_;
  std::string_view rest_;

 private:
  std::string_view text_;
};

}  // namespace tandem::grammar
