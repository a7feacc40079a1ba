#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/terms.h"

namespace tandem::grammar {

// The right side of a context-free rule. Any part that names no rule is already one term.
struct Expression {
  enum Kind : uint8_t { plain, reference, sequence, choice, repetition };

  Kind kind = plain;
  Term term = Terms::kEmptyText;
  int rule = 0;
  Range repeats = {};
  std::vector<Expression> parts = {};
};

// A context-free grammar, as a reader of GBNF or Lark collects it.
class RuleSet {
 public:
  struct Rule {
    std::string name;
    std::optional<Expression> body;
  };

  explicit RuleSet(Terms& own_terms) : terms(own_terms) {}

  Expression named(std::string_view name);
  // `kind` is sequence or choice.
  Expression joined(Expression::Kind kind, std::vector<Expression> parts);
  Expression repeated(Expression part, Range repeats);
  // Returns false if the rule has a body already.
  bool define(std::string_view name, Expression body);

  [[nodiscard]] const std::vector<Rule>& rules() const { return rules_; }

  Terms& terms;
  Expression start;

 private:
  std::vector<Rule> rules_;
  std::map<std::string, int, std::less<>> numbers_;
};

// A fault is a RequestError, whose message starts in lower case.
void read_gbnf(std::string_view text, RuleSet& rules);
void read_lark(std::string_view text, RuleSet& rules);

}  // namespace tandem::grammar
