// The rules for objects.

#include <algorithm>
#include <set>

#include "text/grammar/json_rules.h"
#include "text/grammar/pattern.h"
#include "text/markup.h"

namespace tandem::grammar {

using jinja::Value;

namespace {

// As Jinja's dictsort orders them.
bool is_before_in_any_case(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char byte) {
    return byte >= 'A' && byte <= 'Z' ? byte + 32 : byte;
  };
  return std::ranges::lexicographical_compare(a, b, {}, lower, lower);
}

}  // namespace

// Each rule is for a key and its value.
struct JsonRules::Members {
  struct Declared {
    Node rule;
    bool required;
  };

  std::vector<Declared> declared;
  std::optional<Node> others;
};

Node JsonRules::member(Node rule, Node after_key, Shape value, Form form) {
  if (form == Form::json) {
    const Node colon = gap(builder_.literal(after_key, ":"), " ");
    builder_.end(builder_.call(colon, rule_for(std::move(value), Form::json)));
  } else {
    const Node tag = builder_.literal(after_key, ">\n");
    // Where anything is valid, it does not matter how it is read.
    value.bare_among = value == Shape() ? types::kString : schema_.possible_types(value);
    builder_.end(builder_.call(tag, rule_for(std::move(value), Form::xml_value)));
  }
  return rule;
}

std::optional<Node> JsonRules::other_members(const Shape& shape,
                                             const std::vector<std::string>& declared, Form form) {
  Terms& terms = builder_.terms;
  std::vector<Term> names;
  Shape value;
  const Shape::Values patterns = shape.all("patternProperties");
  if (!patterns.empty()) {
    const auto& entries = schema_.dict(*patterns.front()).entries();
    if (shape.parts.size() > 1 || entries.size() != 1 || !declared.empty()) {
      schema_.reject(*patterns.front(), "can be enforced only as one pattern, with no properties.");
    }
    names.push_back(pattern_term(*patterns.front(), entries.front().first.view()));
    value = schema_.with({}, entries.front().second);
  } else {
    const Shape::Values additional = shape.all("additionalProperties");
    value = schema_.with({}, additional);
    if (value.types == 0 || (additional.empty() && shape.first("properties") != nullptr)) return {};
  }

  Shape key = schema_.with({}, shape.all("propertyNames"));
  key.types &= types::kString;
  if (key.types == 0) return std::nullopt;
  names.push_back(string_term(key));
  std::vector<Term> literals;
  const auto listed_names = schema_.listed(key);
  for (const Value* name : listed_names.value_or(Shape::Values())) {
    literals.push_back(terms.literal(name->view()));
  }
  if (listed_names) names.push_back(terms.either(literals));
  literals.clear();
  for (const std::string& name : declared) literals.push_back(terms.literal(name));
  names.push_back(terms.other_than(terms.either(literals)));

  const Node rule = builder_.node();
  if (layout_ == Layout::gemma) {
    names.push_back(read_pattern(R"([^\s:,{}\[\]<]+)", Match::whole_text, terms));
    return member(rule, builder_.text(rule, terms.both(names)), std::move(value), form);
  }
  if (form == Form::json) {
    return member(rule, string(rule, terms.both(names), form), std::move(value), form);
  }
  names.push_back(read_pattern(R"([^<>\n]+)", Match::whole_text, terms));
  const Node after_key = builder_.text(builder_.literal(rule, xml::kParameter), terms.both(names));
  return member(rule, after_key, std::move(value), form);
}

JsonRules::Members JsonRules::members_of(const Shape& shape, Form form) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  std::set<std::string_view> required(shape.tags.begin(), shape.tags.end());
  const auto declare = [&](std::string_view name) {
    if (seen.insert(name).second) names.emplace_back(name);
    return name;
  };
  for (const Value* properties : shape.all("properties")) {
    for (const auto& [key, value] : schema_.dict(*properties).entries()) declare(key.view());
  }
  for (const Value* list : shape.all("required")) {
    for (const Value& name : schema_.list(*list)) required.insert(declare(schema_.string(name)));
  }
  if (layout_ == Layout::gemma) std::ranges::sort(names, is_before_in_any_case);

  const Shape key = schema_.with({}, shape.all("propertyNames"));
  if (!key.choices.empty()) {
    schema_.reject(*shape.first("propertyNames"), "cannot have alternatives. Use a pattern.");
  }
  Members members{{}, other_members(shape, names, form)};
  const Term keys = string_term(key);
  const auto listed_keys = schema_.listed(key);
  for (const std::string& name : names) {
    const auto is_name = [&](const Value* one) { return equal(*one, Value::text(name)); };
    const Node rule = builder_.node();
    members.declared.push_back({rule, required.contains(name)});
    if ((key.types & types::kString) == 0 || !builder_.terms.has(keys, name) ||
        (listed_keys && std::ranges::none_of(*listed_keys, is_name))) {
      continue;
    }
    const std::string start = layout_ == Layout::gemma ? gemma_key(name)
                              : form == Form::json     ? json_string(name)
                                                       : std::string(xml::kParameter) + name;
    member(rule, builder_.literal(rule, start), schema_.property(shape, name), form);
  }
  return members;
}

Node JsonRules::object(Node from, const Shape& shape, Form form) {
  const Members members = members_of(shape, form);
  const auto [fewest, most] = bounds(shape, "minProperties", "maxProperties");
  const auto required = std::ranges::count(members.declared, true, &Members::Declared::required);
  // Nothing keeps the model from repeating a key that is not declared.
  if (members.others && fewest > required + 1) {
    schema_.reject(*shape.first("minProperties"),
                   "can be at most 1 above the required keys. Lower it.");
  }
  const bool is_json = form == Form::json;
  // There is a node for each count of members so far, as far as counts matter.
  const int highest = most == Terms::kUnbounded ? std::max(fewest, 1) : most;
  std::map<int, Node> by_count{{0, builder_.literal(from, is_json ? "{" : "")}};
  const auto add_member = [&](int count, Node at, Node rule, std::map<int, Node>& into) {
    if (count == most) return;
    if (is_json) at = count == 0 ? gap(at, "") : gap(builder_.literal(at, ","), " ");
    const Node after = builder_.call(at, rule);
    const auto [entry, is_new] = into.try_emplace(std::min(count + 1, highest), after);
    if (!is_new) builder_.link(after, entry->second);
  };
  for (const auto& [rule, is_required] : members.declared) {
    std::map<int, Node> next;
    for (const auto& [count, at] : by_count) {
      if (!is_required) next[count] = builder_.literal(at, "");
    }
    for (const auto& [count, at] : by_count) add_member(count, at, rule, next);
    by_count = std::move(next);
  }

  const Node closing = builder_.node();
  for (const auto& [count, at] : by_count) {
    if (members.others) add_member(count, at, *members.others, by_count);
    if (count >= fewest) builder_.link(is_json && count > 0 ? gap(at, "") : at, closing);
  }
  return builder_.literal(closing, is_json ? "}" : xml::kFunctionEnd);
}

}  // namespace tandem::grammar
