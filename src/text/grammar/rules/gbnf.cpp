// Reads llama.cpp's GBNF.

#include <utility>

#include "text/grammar/rules/rule_scanner.h"

namespace tandem::grammar {
namespace {

class GbnfReader : public RuleScanner {
 public:
  using RuleScanner::RuleScanner;

  void read() {
    rules_.start = rules_.named("root");
    for (skip_blanks(true); !rest_.empty(); skip_blanks(true)) {
      const std::string_view name = take_name();
      if (name.empty()) reject("needs a rule's name");
      skip_blanks(false);
      expect("::=");
      define(name, alternatives(0));
    }
  }

 private:
  Expression alternatives(int depth) {
    check_depth(depth);
    std::vector<Expression> ways;
    do {
      std::vector<Expression> items;
      for (skip_blanks(true); !ends_sequence(); skip_blanks(true))
        items.push_back(take_repeats(item(depth), depth));
      ways.push_back(rules_.joined(Expression::sequence, std::move(items)));
    } while (take("|"));
    return rules_.joined(Expression::choice, std::move(ways));
  }

  bool ends_sequence() {
    if (rest_.empty() || rest_.starts_with('|') || rest_.starts_with(')')) return true;
    const std::string_view before = rest_;
    const bool has_name = !take_name().empty();
    skip_blanks(false);
    return std::exchange(rest_, before).starts_with("::=") && has_name;
  }

  Expression item(int depth) {
    if (take("\"")) return {.term = rules_.terms.literal(take_string())};
    if (take("[")) return {.term = rules_.terms.character(character_class())};
    if (take(".")) return {.term = Terms::kAnyCharacter};
    if (take("(")) {
      Expression group = alternatives(depth + 1);
      expect(")");
      return group;
    }
    if (rest_.starts_with('<') || rest_.starts_with("!<"))
      reject("names a token, where only text is supported");
    const std::string_view name = take_name();
    if (name.empty()) reject("needs a string, a class, a group or a rule's name");
    return rules_.named(name);
  }

  CharSet character_class() {
    const bool is_negated = take("^");
    std::vector<CharSet::Range> ranges;
    while (!take("]")) {
      const char32_t first = take_character();
      const char32_t last = !rest_.starts_with("-]") && take("-") ? take_character() : first;
      if (last < first) reject("has a range that ends before it starts");
      ranges.push_back({first, last});
    }
    const CharSet set(std::move(ranges));
    return is_negated ? ~set : set;
  }
};

}  // namespace

void read_gbnf(std::string_view text, RuleSet& rules) { GbnfReader(text, rules).read(); }

}  // namespace tandem::grammar
