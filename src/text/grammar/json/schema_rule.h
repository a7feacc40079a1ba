#pragma once

#include <string>
#include <vector>

#include "text/grammar/json/json_rules.h"

namespace tandem::grammar {

// How a schema's values are written, and what becomes of a keyword that cannot be enforced.
struct SchemaUse {
  bool is_strict = true;
  JsonRules::Layout layout = JsonRules::Layout::free;
  const ArgumentSyntax* syntax = nullptr;
  Types types = types::kAny;
  std::string_view rules = {};
};

struct SchemaRule {
  Node rule;
  std::vector<std::string> warnings;  // Each names a keyword that is not enforced, and its place.

  // Adds the warnings to `all`, as those of the schema called `name`, and returns the rule.
  Node report(std::string_view name, std::vector<std::string>& all) const;
};

// Adds the rule for a schema. If `use` is strict, a keyword that cannot be enforced is a
// RequestError. Otherwise just that keyword is dropped.
SchemaRule add_schema(Builder& builder, const jinja::Value& schema, const SchemaUse& use);

}  // namespace tandem::grammar
