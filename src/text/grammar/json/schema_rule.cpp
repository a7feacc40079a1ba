#include "text/grammar/json/schema_rule.h"

#include <algorithm>
#include <utility>

namespace tandem::grammar {
namespace {

using Scope = KeywordReader::Scope;

constexpr size_t kWhole = Budget::kMostSteps;

// Returns the steps that the next attempt may take. Until a request has wasted three whole budgets,
// that is a whole budget. After that it is a fraction of what is left of five budgets, or of six
// for a narrower scope. So the waste is bounded, and no schema uses up the next schema's first
// attempt.
size_t allowance(const Builder& builder, Scope scope) {
  // This is about what the rule for any JSON value takes. The remaining states are kept for the
  // other rules.
  constexpr size_t kStepsWhenFull = 20'000;
  const size_t wasted = builder.budget.refunded();
  const auto left_of = [&](size_t wholes) {
    return wholes * kWhole - std::min(wasted, wholes * kWhole);
  };
  const size_t steps = wasted < 3 * kWhole   ? kWhole
                       : scope == Scope::all ? left_of(5) / 16
                                             : left_of(6) / 2;
  return builder.is_nearly_full() ? std::min(steps, kStepsWhenFull) : steps;
}

SchemaRule attempt(Builder& builder, const jinja::Value& schema, const SchemaUse& use,
                   KeywordReader::Omissions omissions = {}) {
  Schema reading(schema, builder.budget, use.is_strict, std::move(omissions));
  const Node rule = JsonRules(builder, reading, use.layout, use.syntax, use.rules).rule(use.types);
  return {rule, reading.reader.warnings()};
}

}  // namespace

Node SchemaRule::report(std::string_view name, std::vector<std::string>& all) const {
  for (const std::string& warning : warnings) {
    all.push_back(fmt::format("Not enforced in {}: {}", name, warning));
  }
  return rule;
}

// Most faults show when a keyword is read, and need no second attempt. A contradiction, or a rule
// that grows too large, shows only later, and the schema is then built again without the keyword to
// blame. If that does not help, it is built without whole kinds of keyword.
SchemaRule add_schema(Builder& builder, const jinja::Value& schema, const SchemaUse& use) {
  constexpr size_t kMostDropped = 32;
  if (use.is_strict) return attempt(builder, schema, use);
  const Builder::Checkpoint start = builder.checkpoint();
  KeywordReader::Dropped dropped;
  std::vector<std::string> warnings;
  std::string fault;
  for (const Scope scope : {Scope::all, Scope::cheap, Scope::outline}) {
    for (bool retries = true; retries;) {
      const size_t steps = allowance(builder, scope);
      builder.budget.allow(steps);
      try {
        SchemaRule added = attempt(builder, schema, use, {dropped, scope});
        builder.budget.allow(kWhole);
        added.warnings.insert(added.warnings.begin(), warnings.begin(), warnings.end());
        return added;
      } catch (const RequestError& error) {
        const auto* blamed = dynamic_cast<const KeywordError*>(&error);
        // If an attempt had only part of a budget, a cheap keyword that exhausted it may not be the
        // real cause.
        const bool lacked_steps = steps < kWhole && builder.budget.is_overdrawn();
        retries = blamed != nullptr && dropped.size() < kMostDropped &&
                  (blamed->is_costly || !lacked_steps);
        builder.roll_back(start);
        if (retries) {
          dropped.insert(blamed->keyword);
          warnings.emplace_back(error.what());
        } else {
          fault = error.what();
        }
      }
    }
  }
  builder.budget.allow(kWhole);
  return {attempt(builder, jinja::Value(true), use).rule, {"all of it at #: " + fault}};
}

}  // namespace tandem::grammar
