#include "text/grammar/rules/rule_set.h"

namespace tandem::grammar {

Expression RuleSet::named(std::string_view name) {
  terms.spend(8);
  const auto [entry, is_new] =
      numbers_.try_emplace(std::string(name), static_cast<int>(rules_.size()));
  if (is_new) rules_.push_back({entry->first, std::nullopt});
  return {.kind = Expression::reference, .rule = entry->second};
}

Expression RuleSet::joined(Expression::Kind kind, std::vector<Expression> parts) {
  Expression whole{.kind = kind};
  for (auto part = parts.begin(); part != parts.end();) {
    std::vector<Term> run;
    for (; part != parts.end() && part->kind == Expression::plain; ++part)
      run.push_back(part->term);
    if (run.empty()) {
      whole.parts.push_back(std::move(*part++));
    } else if (kind == Expression::choice) {
      whole.parts.push_back({.term = terms.either(run)});
    } else {
      Term rest = Terms::kEmptyText;
      for (size_t index = run.size(); index-- > 0;) rest = terms.then(run[index], rest);
      whole.parts.push_back({.term = rest});
    }
  }
  if (whole.parts.size() > 1) return whole;
  return whole.parts.empty() ? Expression() : std::move(whole.parts.front());
}

Expression RuleSet::repeated(Expression part, Range repeats) {
  if (part.kind == Expression::plain)
    return {.term = terms.repeat(part.term, repeats.fewest, repeats.most)};
  Expression whole{.kind = Expression::repetition, .repeats = repeats};
  whole.parts.push_back(std::move(part));
  return whole;
}

bool RuleSet::define(std::string_view name, Expression body) {
  std::optional<Expression>& own = rules_[named(name).rule].body;
  if (own) return false;
  own = std::move(body);
  return true;
}

}  // namespace tandem::grammar
