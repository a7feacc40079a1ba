// The rules for an object's members, each of which is a key and its value.

#include <algorithm>
#include <set>
#include <utility>

#include "text/grammar/json/json_rules.h"

namespace tandem::grammar {

using jinja::Value;

namespace {

// With more patterns than this, a key may match only one of them.
constexpr size_t kMostOverlappingPatterns = 4;

// Compares names without regard to case, as Jinja's dictsort does.
bool is_before_in_any_case(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char byte) {
    return byte >= 'A' && byte <= 'Z' ? byte + 32 : byte;
  };
  return std::ranges::lexicographical_compare(a, b, {}, lower, lower);
}

std::vector<std::string_view> keys_in(const Values& objects, Budget& budget) {
  std::vector<std::string_view> keys;
  std::set<std::string_view> seen;
  for (const Value* object : objects) {
    if (object == nullptr) continue;
    budget.spend(4 * object->dict().entries().size());
    for (const auto& [key, value] : object->dict().entries()) {
      if (seen.insert(key.view()).second) keys.push_back(key.view());
    }
  }
  return keys;
}

// Returns the sets of patterns that one key may match.
std::vector<std::vector<std::string_view>> subsets_of(
    const std::vector<std::string_view>& patterns) {
  std::vector<std::vector<std::string_view>> subsets(1);
  for (const std::string_view pattern : patterns) {
    const size_t extended = patterns.size() <= kMostOverlappingPatterns ? subsets.size() : 1;
    for (size_t index = 0; index < extended; ++index) {
      std::vector<std::string_view> larger = subsets[index];
      larger.push_back(pattern);
      subsets.push_back(std::move(larger));
    }
  }
  return subsets;
}

}  // namespace

Node JsonRules::member(Node rule, Node after_key, Node value, Form form,
                       std::optional<std::string_view> name) {
  const Node before = form == Form::json ? gap(builder_.literal(after_key, ":"), " ")
                                         : builder_.literal(after_key, syntax_->before_value());
  Node after = builder_.call(before, value);
  if (form != Form::json && syntax_->nests) {
    // No grammar can repeat an undeclared key, so the parser does not compare the two tags.
    after = name ? builder_.literal(after, *name) : builder_.pattern(after, syntax_->key_pattern);
    after = builder_.literal(after, syntax_->key_end);
  }
  builder_.end(after);
  return rule;
}

Node JsonRules::declared_member(std::string_view name, Shape value, Form form, bool is_required) {
  if (value_form(form) == Form::bare_value) {
    const bool is_free = value == Shape();
    value.bare_among =
        is_free || form == Form::elements ? types_read(value) : schema_.parameter_types(name);
    if (!is_free) value.types &= value.bare_among;
  }
  const Node own = rule_for(std::move(value), value_form(form), is_required);
  const auto [entry, is_new] = members_.try_emplace({name, own, form});
  if (!is_new) return entry->second;
  const std::string start = layout_ == Layout::gemma ? gemma_key(name)
                            : form == Form::json     ? json_string(name)
                                                 : fmt::format("{}{}", syntax_->key_start, name);
  const Node rule = entry->second = builder_.node();
  return member(rule, builder_.literal(rule, start), own, form, name);
}

// Returns a rule for the key of an undeclared property.
Node JsonRules::other_key(const Strings& names, Form form) {
  const Node rule = builder_.node();
  const auto bare = [&](Node from, std::string_view pattern) {
    const Term plain = schema_.reader.pattern(pattern, Dialects::every, Match::whole_text);
    return text(from, {terms_.both({names.term, plain}), names.length}, Spelling::plain);
  };
  builder_.end(layout_ == Layout::gemma ? bare(rule, R"([^\s:,{}\[\]<]+)")
               : form == Form::json
                   ? string(rule, names, form)
                   : bare(builder_.literal(rule, syntax_->key_start), syntax_->key_pattern));
  return rule;
}

void JsonRules::add_other_members(const Shape& shape, const std::vector<Strings>& keys,
                                  Members& members, Form form) {
  const auto matching = [&](std::string_view pattern, bool matches) {
    terms_.spend(4);
    const Term term = schema_.reader.pattern(pattern, matches ? Dialects::every : Dialects::some);
    return matches ? term : terms_.other_than(term);
  };
  const std::vector<std::string_view> patterns =
      keys_in(shape.all("patternProperties"), builder_.budget);
  // If there are named properties, other keys are written only if the schema mentions or needs
  // them.
  const bool is_open =
      (patterns.empty() && shape.first("properties") == nullptr) ||
      shape.first("additionalProperties") != nullptr ||
      shape.first("unevaluatedProperties") != nullptr ||
      (patterns.empty() && std::cmp_greater(shape.range("minProperties", "maxProperties").fewest,
                                            members.declared.size()));
  if (shape.exact != nullptr || (!is_open && patterns.empty())) return;

  std::vector<std::string_view> taken = shape.declared();
  for (const Shape::Member& each : shape.members) taken.push_back(each.name);
  std::vector<Term> limits;
  Values failed;
  // To fail another schema's rule for undeclared keys, at least one undeclared member must be
  // written, and every such member breaks that rule.
  for (const Shape::Denial& denial : shape.denied) {
    if (denial.keyword == "patternProperties") {
      limits.push_back(matching(
          keys_in({denial.owner->find(denial.keyword)}, builder_.budget)[denial.index], true));
      failed.push_back(denial.value);
    }
    if (denial.keyword != "additionalProperties") continue;
    std::ranges::copy(keys_in({denial.owner->find("properties")}, builder_.budget),
                      std::back_inserter(taken));
    for (const std::string_view pattern :
         keys_in({denial.owner->find("patternProperties")}, builder_.budget)) {
      limits.push_back(matching(pattern, false));
    }
    failed.push_back(denial.value);
  }

  for (const std::vector<std::string_view>& matched : subsets_of(patterns)) {
    Shape value = schema_.other_property(shape, matched);
    if (value.types == 0 || (matched.empty() && !is_open)) continue;
    for (const Value* schema : failed) add_once(value.excluded, schema);
    std::vector<Term> all = limits;
    for (const std::string_view pattern : patterns)
      all.push_back(matching(pattern, std::ranges::count(matched, pattern) > 0));
    std::vector<Term> literals;
    const Term allowed = terms_.both(all);
    for (const std::string_view name : taken) {
      if (terms_.has(allowed, name)) literals.push_back(terms_.literal(name));
    }
    const Term names = terms_.both({allowed, terms_.other_than(terms_.either(literals))});
    if (value_form(form) == Form::bare_value) value.bare_among = types_read(value);
    const Node own = rule_for(std::move(value), value_form(form));
    if (!members.others) members.others = builder_.node();
    for (const Strings& key : keys) {
      const Node rule = members.other_keys.emplace_back(
          other_key({terms_.both({names, key.term}), key.length}, form));
      member(*members.others, builder_.call(*members.others, rule), own, form, std::nullopt);
    }
  }
}

std::vector<JsonRules::Strings> JsonRules::keys_of(Shape any_key) {
  any_key.types &= types::kString;
  std::vector<Strings> keys;
  for (const Shape& key : schema_.leaves(std::move(any_key))) {
    if (key.types == 0) continue;
    Strings& strings = keys.emplace_back(strings_of(key));
    const std::optional<Values> listed = schema_.listed(key);
    if (!listed) continue;
    std::vector<Term> literals;
    for (const Value* name : *listed) literals.push_back(terms_.literal(name->view()));
    strings.term = terms_.both({strings.term, terms_.either(literals)});
  }
  return keys;
}

JsonRules::Members JsonRules::members_of(const Shape& shape, Form form) {
  Shape key_shape = schema_.with({}, shape.all("propertyNames"));
  const std::vector<Strings> keys = keys_of(key_shape);
  std::vector<std::string_view> names = schema_.declared(shape);
  if (layout_ == Layout::gemma) {
    // A multiset keeps names that differ only in case in their order.
    const std::multiset sorted(names.begin(), names.end(), is_before_in_any_case);
    names.assign(sorted.begin(), sorted.end());
  }
  const std::vector<std::string_view> list = shape.required();
  const std::set<std::string_view> required(list.begin(), list.end());
  Members members;
  for (const std::string_view name : names) {
    Shape value = schema_.property(shape, name);
    if (std::ranges::none_of(keys, [&](const Strings& key) { return has(key, name); }))
      value.types = 0;
    const bool is_required = required.contains(name);
    members.declared.push_back(
        {name, declared_member(name, std::move(value), form, is_required), is_required});
  }
  for (const Value* failed : shape.all_denied("propertyNames"))
    add_once(key_shape.excluded, failed);
  add_other_members(shape, keys_of(std::move(key_shape)), members, form);
  return members;
}

}  // namespace tandem::grammar
