// The rule for each shape, and those for numbers and listed values.

#include "text/grammar/json/json_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "text/grammar/json/variety.h"
#include "text/jinja/print.h"
#include "text/tool_formats/gemma.h"

namespace tandem::grammar {
namespace {

using jinja::Value;
using Type = Value::Type;

// Exponents are limited so that no number parses as infinity.
constexpr std::string_view kInteger = R"(-?(0|[1-9]\d{0,20}))";
constexpr std::string_view kFraction = R"((\.\d{1,21})?([eE](-\d{1,3}|\+?[0-1]?\d\d?))?)";

// Returns the list or condition on which the shape splits next, or null.
const Value* splitting_keyword(const Shape& shape) {
  if (!shape.choices.empty()) return shape.choices.front().value;
  return shape.excluded.empty() ? nullptr : shape.first("not");
}

const Value* first_of(const Shape& shape, std::initializer_list<std::string_view> keywords) {
  for (const std::string_view keyword : keywords) {
    if (const Values values = shape.all(keyword); !values.empty()) return values.back();
  }
  return nullptr;
}

}  // namespace

std::string JsonRules::gemma_key(std::string_view name) {
  const bool is_plain =
      !name.empty() && name.find_first_of(" \t\r\n:,{}[]<") == std::string_view::npos;
  return fmt::format("{0}{1}{0}", is_plain ? "" : gemma::kQuote, name);
}

Node JsonRules::rule(Types types) {
  const Form form = syntax_ != nullptr ? Form::arguments : Form::json;
  const Node first = builder_.checkpoint().nodes;
  Key root{schema_.root(), form};
  root.first.types &= types;
  const Node rule = rule_for(root.first, form);
  try {
    for (; !unbuilt_.empty(); unbuilt_.pop_front()) {
      const auto& [shape, own_form] = unbuilt_.front()->first;
      building_ = &unbuilt_.front()->second;
      if (const Value* choice = splitting_keyword(shape)) building_->choice = choice;
      const Value* keyword = first_of(
          shape, {"pattern", "multipleOf", "patternProperties", "dependencies", "contains"});
      if (keyword == nullptr || !shape.is_settled()) keyword = building_->choice;
      if (keyword == nullptr)
        keyword = first_of(
            shape, {"enum", "format", "propertyNames", "unevaluatedItems", "unevaluatedProperties",
                    "minProperties", "maxProperties", "properties"});
      costs_.emplace_back(keyword, builder_.budget.spent());
      // Each keyword that a rule asks for is looked up in every part.
      builder_.budget.spend(8 * shape.parts.size());
      build(building_->node, shape, own_form);
    }
    check_variety();
  } catch (const TooLarge&) {
    blame_size();
  }
  const std::vector<bool> live = builder_.grammar().find_live(first);
  if (!live[rule - first]) blame_contradiction(root, first, live);
  return rule;
}

Node JsonRules::rule_for(Shape shape, Form form, bool is_needed) {
  builder_.budget.spend(8 + shape.size());
  const auto [entry, is_new] = rules_.try_emplace({std::move(shape), form});
  if (is_new) {
    entry->second = {builder_.node(), building_ != nullptr ? building_->choice : nullptr, {}};
    unbuilt_.push_back(entry);
  }
  if (is_needed) building_->needs.push_back(&entry->first);
  return entry->second.node;
}

void JsonRules::build(Node from, const Shape& shape, Form form) {
  const auto add_branch = [&](Shape branch) {
    builder_.end(builder_.call(from, rule_for(std::move(branch), form, true)));
  };
  if (!shape.is_settled()) {
    for (Shape& branch : schema_.branches(shape)) add_branch(std::move(branch));
    return;
  }
  const Node done = builder_.node();
  builder_.end(form == Form::bare_value ? builder_.literal(done, syntax_->after_value()) : done);
  Types wanted = shape.meant_types();
  if (const auto values = schema_.listed(shape)) {
    builder_.link(listed(from, shape, *values, form), done);
    // An array or object in an `enum` gets a shape of its own, which fixes each of its parts to one
    // value.
    wanted = 0;
    for (const Value* value : *values) {
      if (types::of(*value) < types::kArray) continue;
      if (shape.exact != nullptr) {
        wanted = types::of(*value);
        continue;
      }
      Shape one = shape;
      one.exact = value;
      add_branch(std::move(one));
    }
  }
  const auto wants = [&](Types type) { return (wanted & type) != 0; };
  if (wants(types::kNull | types::kBoolean)) {
    static const Value words(std::vector{Value::none(), Value(true), Value(false)});
    for (const Value& word : words.items()) {
      Shape one = shape;
      one.exact = &word;
      if (wants(types::of(word)))
        builder_.link(listed(from, one, *schema_.listed(one), form), done);
    }
  }
  const bool is_bare = form == Form::bare_value;
  const bool is_marked = is_bare && syntax_->marks_types();
  const Node json = is_marked ? builder_.literal(from, syntax_->json_start) : from;
  const Form inner = !is_bare ? form : syntax_->nests ? Form::elements : Form::json;
  if (wants(types::kNumber)) builder_.link(number(json, shape), done);
  if (wants(types::kString)) {
    const Node start = is_marked ? builder_.literal(from, syntax_->string_start) : from;
    builder_.link(string(start, strings_of(shape), form), done);
  }
  if (wants(types::kArray)) builder_.link(array(json, shape, inner), done);
  if (wants(types::kObject)) builder_.link(object(json, shape, inner), done);
}

// Adds those values of an `enum` or `const` that are neither arrays nor objects.
Node JsonRules::listed(Node from, const Shape& shape, const Values& values, Form form) {
  const NumberRule numbers = schema_.numbers(shape);
  std::optional<Strings> strings;
  std::vector<std::string> texts;
  for (const Value* value : values) {
    const Types type = types::of(*value);
    if (type == types::kString && !strings) strings = strings_of(shape);
    if (type >= types::kArray || (type == types::kString && !has(*strings, value->view())) ||
        ((type & types::kNumber) != 0 && !numbers.allows(*value, builder_.budget))) {
      continue;
    }
    if (type == types::kString && layout_ == Layout::gemma) {
      texts.push_back(fmt::format("{0}{1}{0}", gemma::kQuote, value->view()));
    } else if (type == types::kString && form == Form::bare_value) {
      texts.emplace_back(syntax_->string_start).append(value->view());
    } else {
      texts.emplace_back(form == Form::bare_value ? syntax_->json_start : "")
          .append(jinja::to_json(*value, {}).view());
    }
  }
  return builder_.literals(from, texts);
}

Node JsonRules::number(Node from, const Shape& shape) {
  const NumberRule numbers = schema_.numbers(shape);
  const auto [entry, is_new] = numbers_.try_emplace(numbers);
  if (!is_new) return builder_.call(from, entry->second);
  const Node rule = entry->second = builder_.node();
  if (numbers.is_free()) {
    const Node whole = builder_.pattern(rule, kInteger);
    builder_.end((shape.types & types::kFraction) == 0 ? whole
                                                       : builder_.pattern(whole, kFraction));
  } else {
    builder_.end(builder_.text(rule, numbers.automaton(builder_.budget)));
  }
  return builder_.call(from, rule);
}

Node JsonRules::gap(Node from, std::string_view fixed) {
  if (layout_ != Layout::free) return builder_.literal(from, layout_ == Layout::fixed ? fixed : "");
  if (!blank_) {
    blank_ = builder_.node();
    builder_.end(builder_.pattern(*blank_, R"( |\n[ \t]{0,64})"));
  }
  return builder_.or_nothing(from, builder_.call(from, *blank_));
}

Node JsonRules::open_bracket(Node from, std::string_view bracket, bool is_unique) {
  using Unique = Grammar::Unique;
  const Node after = builder_.literal(from, bracket);
  if (is_unique)
    builder_.forbid_duplicates(after, layout_ == Layout::gemma ? Unique::gemma : Unique::json);
  return after;
}

void JsonRules::check_variety() {
  for (const auto& [rules, count, keyword] : varieties_) {
    const int values = count_values(builder_.grammar(), rules, count, blank_, builder_.budget);
    // If no value is possible at all, the grammar drops the array or object by itself.
    if (values == 0 || values == count) continue;
    schema_.reader.reject(
        *keyword,
        fmt::format("needs {} different entries, and only {} are possible. Ask for fewer.", count,
                    values));
  }
}

// Follows the rules that match nothing downwards, and blames the deepest one that has a keyword.
void JsonRules::blame_contradiction(const Key& root, Node first, const std::vector<bool>& live) {
  const Value* culprit = nullptr;
  std::set<const Key*> seen;
  for (const Key* key = &root; key != nullptr;) {
    const Rule& rule = rules_.at(*key);
    const Shape& shape = key->first;
    const Value* keyword = splitting_keyword(shape);
    if (keyword == nullptr) {
      keyword =
          first_of(shape, {"const", "enum", "pattern", "multipleOf", "maximum", "exclusiveMaximum",
                           "maxLength", "minLength", "contains", "minItems", "maxProperties",
                           "minProperties", "dependencies", "required"});
    }
    // A denial comes from the keyword that the shape was split on, so that keyword is at fault.
    if (!shape.denied.empty() || !shape.members.empty() || !shape.excluded.empty()) {
      culprit = keyword != nullptr && (culprit == nullptr || shape.first("not") == keyword)
                    ? keyword
                    : culprit;
      break;
    }
    if (keyword != nullptr) culprit = keyword;
    const auto dead = std::ranges::find_if(rule.needs, [&](const Key* need) {
      return !live[rules_.at(*need).node - first] && seen.insert(need).second;
    });
    key = dead != rule.needs.end() ? *dead : nullptr;
  }
  if (culprit == nullptr) fail<RequestError>("no text can meet it. Look for a contradiction.");
  schema_.reader.reject(*culprit, "leaves no value that can be written. Look for a contradiction.");
}

void JsonRules::blame_size() {
  std::map<const Value*, size_t> sums;
  const Value* costliest = nullptr;
  costs_.emplace_back(nullptr, builder_.budget.spent());
  for (size_t index = 0; index + 1 < costs_.size(); ++index) {
    const auto [keyword, start] = costs_[index];
    if (keyword == nullptr) continue;
    sums[keyword] += costs_[index + 1].second - start;
    if (sums[keyword] > sums[costliest]) costliest = keyword;
  }
  if (costliest == nullptr) throw TooLarge();
  schema_.reader.reject(*costliest, "is too large to enforce. Simplify it.");
}

}  // namespace tandem::grammar
