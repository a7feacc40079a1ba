#include "text/grammar/rules/add_rules.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/files.h"
#include "text/grammar/rules/rule_scanner.h"

namespace tandem::grammar {
namespace {

// A Grammar's rule may neither match the empty text nor start by calling itself. So each rule is
// built without the empty text, and whoever names one that had it may also skip it.
class RuleCompiler {
 public:
  RuleCompiler(Builder& builder, const RuleSet& rules, Spelling spelling, std::string_view excluded)
      : builder_(builder), rules_(rules.rules()), spelling_(spelling), compiled_(rules_.size()) {
    Terms& terms = builder.terms;
    allowed_ = terms.starting_with(Terms::kAnyCharacter);
    if (!excluded.empty())
      allowed_ = terms.both({allowed_, terms.lacking(terms.literal(excluded))});
    for (size_t rule = 0; rule < rules_.size(); ++rule) {
      const std::optional<Expression>& body = rules_[rule].body;
      if (!body)
        fail<RequestError>("it has no rule '{}'. Define it.", printable(rules_[rule].name));
      compiled_[rule] = {&*body, builder.node(), builder.node()};
    }
    find_empty_rules();
  }

  Node add(Node from, const Expression& start) {
    for (own_ = 0; own_ < std::ssize(compiled_); ++own_) {
      builder_.link(build(*compiled_[own_].body, {true, builder_.node()}).after_text,
                    compiled_[own_].end);
      builder_.end(compiled_[own_].end);
    }
    refuse_indirect_left_recursion();
    return build(start, {false, from}).after_text;
  }

 private:
  struct Compiled {
    const Expression* body = nullptr;
    Node start = 0;
    Node end = 0;
    bool may_be_empty = false;
    std::set<int> first_calls = {};
  };
  // A point in a rule, which may be reached without text, with some, or in both ways.
  struct Point {
    bool is_at_start;
    Node after_text;
  };

  [[nodiscard]] bool may_be_empty(const Expression& expression) const {
    builder_.budget.spend(1);
    const auto is_empty = [&](const Expression& part) { return may_be_empty(part); };
    if (expression.kind == Expression::plain) return builder_.terms.has_empty_text(expression.term);
    if (expression.kind == Expression::reference) return compiled_[expression.rule].may_be_empty;
    if (expression.kind == Expression::choice)
      return std::ranges::any_of(expression.parts, is_empty);
    return (expression.kind == Expression::repetition && expression.repeats.fewest == 0) ||
           std::ranges::all_of(expression.parts, is_empty);
  }

  // A rule is numbered after the first one that names it, so going backwards needs few rounds.
  void find_empty_rules() {
    for (bool changed = true; std::exchange(changed, false);) {
      for (size_t index = compiled_.size(); index-- > 0;) {
        Compiled& rule = compiled_[index];
        if (!rule.may_be_empty && may_be_empty(*rule.body)) changed = rule.may_be_empty = true;
      }
    }
  }

  void refuse_indirect_left_recursion() const {
    std::vector<int> callers(compiled_.size());
    for (const Compiled& rule : compiled_) {
      for (const int called : rule.first_calls) ++callers[called];
    }
    std::vector<int> order;
    for (int rule = 0; rule < std::ssize(callers); ++rule) {
      if (callers[rule] == 0) order.push_back(rule);
    }
    for (size_t next = 0; next < order.size(); ++next) {
      for (const int called : compiled_[order[next]].first_calls) {
        if (--callers[called] == 0) order.push_back(called);
      }
    }
    if (order.size() == callers.size()) return;
    const auto caught =
        std::ranges::find_if(callers, [](int count) { return count > 0; }) - callers.begin();
    fail<RequestError>(
        "around '{}', a rule starts with another that starts with it. Write that as a repetition.",
        printable(rules_[caught].name));
  }

  Point build(const Expression& expression, Point at) {
    if (expression.kind == Expression::repetition) return build_repetition(expression, at);
    if (expression.kind == Expression::sequence) {
      for (const Expression& part : expression.parts) at = build(part, at);
      return at;
    }
    Point after{at.is_at_start && may_be_empty(expression), builder_.node()};
    if (expression.kind == Expression::choice) {
      for (const Expression& part : expression.parts)
        builder_.link(build(part, at).after_text, after.after_text);
      return after;
    }
    if (may_be_empty(expression)) builder_.link(at.after_text, after.after_text);
    const Node entry = builder_.literal(at.after_text, "");
    const bool is_call = expression.kind == Expression::reference;
    if (at.is_at_start && is_call && expression.rule == own_) {
      // What follows a rule's call of itself may follow any text that it has matched.
      builder_.link(compiled_[own_].end, after.after_text);
    } else if (at.is_at_start) {
      builder_.link(compiled_[own_].start, entry);
      if (is_call) compiled_[own_].first_calls.insert(expression.rule);
    }
    builder_.link(is_call ? builder_.call(entry, compiled_[expression.rule].start)
                          : builder_.text(entry, automaton_of(expression.term), spelling_),
                  after.after_text);
    return after;
  }

  Point build_repetition(const Expression& expression, Point at) {
    const Expression& part = expression.parts.front();
    const auto [fewest, most] = expression.repeats;
    for (int count = 0; count < fewest; ++count) at = build(part, at);
    const Point after{at.is_at_start, builder_.literal(at.after_text, "")};
    if (most == kUnbounded) builder_.link(build(part, after).after_text, after.after_text);
    for (int count = fewest; most != kUnbounded && count < most; ++count) {
      at = build(part, at);
      builder_.link(at.after_text, after.after_text);
    }
    return after;
  }

  const Automaton& automaton_of(Term term) {
    const auto [entry, is_new] = automata_.try_emplace(term);
    if (is_new) entry->second = builder_.terms.automaton(builder_.terms.both({term, allowed_}));
    return entry->second;
  }

  Builder& builder_;
  const std::vector<RuleSet::Rule>& rules_;
  Spelling spelling_;
  Term allowed_;
  std::vector<Compiled> compiled_;
  std::map<Term, Automaton> automata_;
  int own_ = 0;  // This rule is being built.
};

bool is_gbnf(std::string_view source, RuleSet& rules) {
  RuleScanner scanner(source, rules);
  scanner.skip_blanks(true);
  scanner.take_name();
  scanner.skip_blanks(false);
  return scanner.take("::=");
}

}  // namespace

Node add_rules(Builder& builder, Node from, std::string_view source, Spelling spelling,
               std::string_view excluded) {
  source = without_bom(source);
  RuleSet rules(builder.terms);
  (is_gbnf(source, rules) ? read_gbnf : read_lark)(source, rules);
  return RuleCompiler(builder, rules, spelling, excluded).add(from, rules.start);
}

}  // namespace tandem::grammar
