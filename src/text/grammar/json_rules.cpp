// Values of every type but objects.

#include "text/grammar/json_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "text/grammar/pattern.h"
#include "text/grammar/string_formats.h"
#include "text/jinja/print.h"
#include "text/markup.h"

namespace tandem::grammar {
namespace {

using jinja::Value;
using Type = Value::Type;

// Exponents stop short of what would be read back as infinite.
constexpr std::string_view kInteger = R"(-?(0|[1-9]\d{0,20}))";
constexpr std::string_view kFraction = R"((\.\d{1,21})?([eE](-\d{1,3}|\+?[0-1]?\d\d?))?)";

// Whoever gives properties or items, and no type, means that one.
Types meant_types(const Shape& shape) {
  if (shape.types != types::kAny) return shape.types;
  if (shape.first("properties") != nullptr) return types::kObject;
  return shape.first("items") != nullptr ? types::kArray : types::kAny;
}

std::string gemma_text(const Value& value) {
  if (value.is(Type::string)) return fmt::format("{0}{1}{0}", gemma::kQuote, value.view());
  std::vector<std::string> parts;
  if (value.is(Type::list)) {
    for (const Value& item : value.items()) parts.push_back(gemma_text(item));
    return fmt::format("[{}]", fmt::join(parts, ","));
  }
  if (!value.is(Type::dict)) return std::string(jinja::to_json(value, {}).view());
  for (const auto& [key, item] : value.dict().entries()) {
    parts.push_back(JsonRules::gemma_key(key.view()) + ":" + gemma_text(item));
  }
  return fmt::format("{{{}}}", fmt::join(parts, ","));
}

}  // namespace

std::string JsonRules::gemma_key(std::string_view name) {
  const bool is_plain =
      !name.empty() && name.find_first_of(" \t\r\n:,{}[]<") == std::string_view::npos;
  return fmt::format("{0}{1}{0}", is_plain ? "" : gemma::kQuote, name);
}

JsonRules::JsonRules(Builder& builder, const Value& schema, Layout layout)
    : builder_(builder), schema_(schema, builder.budget), layout_(layout) {}

Node JsonRules::rule(Types types, Form form) {
  Shape root = schema_.root();
  root.types &= types;
  const Node rule = rule_for(std::move(root), form);
  for (; !unbuilt_.empty(); unbuilt_.pop_front()) {
    const auto& [key, from] = *unbuilt_.front();
    build(from, key.first, key.second);
  }
  return rule;
}

Node JsonRules::rule_for(Shape shape, Form form) {
  const auto [entry, is_new] = rules_.try_emplace({std::move(shape), form});
  if (is_new) {
    entry->second = builder_.node();
    unbuilt_.emplace_back(entry);
  }
  return entry->second;
}

void JsonRules::build(Node from, const Shape& shape, Form form) {
  if (!shape.choices.empty()) {
    if (form == Form::xml_arguments) {
      schema_.reject(*shape.choices.front(),
                     "cannot be enforced on all of a call's arguments in XML.");
    }
    for (Shape& branch : schema_.branches(shape)) {
      builder_.end(builder_.call(from, rule_for(std::move(branch), form)));
    }
    return;
  }
  const Node done = builder_.node();
  builder_.end(form == Form::xml_value ? builder_.literal(done, xml::kValueEnd) : done);
  if (const auto values = schema_.listed(shape)) {
    builder_.link(listed(from, shape, *values, form), done);
    return;
  }
  const Types wanted = meant_types(shape);
  const auto wants = [&](Types type) { return (wanted & type) != 0; };
  if (wants(types::kNull)) builder_.link(builder_.literal(from, "null"), done);
  if (wants(types::kBoolean)) builder_.link(builder_.pattern(from, "true|false"), done);
  if (wants(types::kNumber)) builder_.link(number(from, shape), done);
  if (wants(types::kString)) builder_.link(string(from, string_term(shape), form), done);
  if (wants(types::kArray)) builder_.link(array(from, shape), done);
  if (wants(types::kObject)) {
    builder_.link(object(from, shape, form == Form::xml_value ? Form::json : form), done);
  }
}

Node JsonRules::listed(Node from, const Shape& shape, const Shape::Values& values, Form form) {
  const NumberRule numbers = number_rule(shape);
  const Term strings = string_term(shape);
  std::vector<std::string> texts;
  for (const Value* value : values) {
    const Types type = types::of(*value);
    if (type == types::kString && !builder_.terms.has(strings, value->view())) continue;
    if ((type & types::kNumber) != 0 && !numbers.allows(*value)) continue;
    const auto says_more = [](const Value* part) {
      return std::ranges::any_of(part->dict().entries(), [](const auto& entry) {
        const std::string_view name = entry.first.view();
        return name == "required" || name.ends_with("tems") || name.find("ropert") < name.size();
      });
    };
    if (type >= types::kArray &&
        (form == Form::xml_arguments || std::ranges::any_of(shape.parts, says_more))) {
      const Value* list = shape.first("enum");
      schema_.reject(list != nullptr ? *list : *shape.first("const"),
                     "cannot be enforced beside rules for items or properties. Keep one kind.");
    }
    const bool is_bare = type == types::kString && form == Form::xml_value;
    if (layout_ == Layout::gemma) {
      texts.push_back(gemma_text(*value));
    } else {
      texts.emplace_back(is_bare ? value->view() : jinja::to_json(*value, {}).view());
    }
  }
  return builder_.literals(from, texts);
}

NumberRule JsonRules::number_rule(const Shape& shape) {
  NumberRule rule((shape.types & types::kFraction) == 0);
  const auto add = [&](std::string_view keyword, bool is_lower, std::string_view exclusive) {
    for (const Value* bound : shape.all(keyword)) {
      // Draft 4 has a flag in place of an exclusive bound.
      if (bound->is(Type::boolean) && keyword == exclusive) continue;
      if ((types::of(*bound) & types::kNumber) == 0) schema_.reject(*bound, "must be a number.");
      const Value* flag = shape.first(exclusive);
      const bool flagged = flag != nullptr && flag->is(Type::boolean) && flag->truthy();
      rule.add_bound(*bound, is_lower, keyword == exclusive || flagged);
    }
  };
  for (const char* keyword : {"minimum", "exclusiveMinimum"})
    add(keyword, true, "exclusiveMinimum");
  for (const char* keyword : {"maximum", "exclusiveMaximum"})
    add(keyword, false, "exclusiveMaximum");
  for (const Value* step : shape.all("multipleOf")) {
    if ((types::of(*step) & types::kNumber) != 0 && rule.add_multiple(*step)) continue;
    schema_.reject(*step, fmt::format("can be enforced only if its digits make a number from 1 to "
                                      "{}. Use a smaller one.",
                                      NumberRule::kLargestMultiple));
  }
  return rule;
}

Node JsonRules::number(Node from, const Shape& shape) {
  const NumberRule rule = number_rule(shape);
  if (!rule.is_free()) return builder_.text(from, rule.automaton());
  const Node whole = builder_.pattern(from, kInteger);
  return (shape.types & types::kFraction) == 0 ? whole : builder_.pattern(whole, kFraction);
}

std::pair<int, int> JsonRules::bounds(const Shape& shape, std::string_view fewest,
                                      std::string_view most) {
  std::pair range{0, Terms::kUnbounded};
  for (const Value* bound : shape.all(fewest)) {
    range.first = std::max(range.first, schema_.count(*bound));
  }
  for (const Value* bound : shape.all(most)) {
    range.second = std::min(range.second, schema_.count(*bound));
  }
  return range;
}

Term JsonRules::pattern_term(const Value& keyword, std::string_view pattern) {
  try {
    return read_pattern(pattern, Match::anywhere, builder_.terms);
  } catch (const RequestError& error) {
    schema_.reject(keyword, fmt::format("cannot be enforced: {}", error.what()));
  }
}

Term JsonRules::string_term(const Shape& shape) {
  Terms& terms = builder_.terms;
  const auto [fewest, most] = bounds(shape, "minLength", "maxLength");
  std::vector<Term> all{terms.repeat(Terms::kAnyCharacter, fewest, most)};
  if (layout_ == Layout::gemma) all.push_back(terms.lacking(terms.literal(gemma::kQuote)));
  if (shape.bare_among != 0) all.push_back(bare_strings(shape.bare_among));
  for (const Value* pattern : shape.all("pattern")) {
    all.push_back(pattern_term(*pattern, schema_.string(*pattern)));
  }
  for (const Value* format : shape.all("format")) {
    const std::optional<std::string> pattern = format_pattern(schema_.string(*format));
    // Zod gives formats of its own, each with a pattern that says the same.
    if (!pattern && shape.first("pattern") == nullptr && (shape.types & types::kString) != 0) {
      schema_.reject(*format, "is not a format that can be enforced. Give a pattern too.");
    }
    if (pattern > "") all.push_back(read_pattern(*pattern, Match::whole_text, terms));
  }
  return terms.both(all);
}

// Without quotes, it must not be taken for the tag that ends it, or for another of its types.
Term JsonRules::bare_strings(Types others) {
  Terms& terms = builder_.terms;
  std::vector<Term> all{terms.lacking(terms.literal(xml::kParameterEnd))};
  for (const auto& [type, pattern] : {std::pair{types::kNumber, R"(^\s*-?\d[\d.eE+-]*\s*$)"},
                                      {types::kArray | types::kObject, R"(^\s*[\[{])"},
                                      {types::kBoolean, R"(^\s*([Tt]rue|[Ff]alse)\s*$)"},
                                      {types::kNull, R"(^\s*(null|None)\s*$)"}}) {
    if ((others & type) == 0) continue;
    all.push_back(terms.other_than(read_pattern(pattern, Match::anywhere, terms)));
  }
  return terms.both(all);
}

Node JsonRules::string(Node from, Term text, Form form) {
  if (form == Form::xml_value) return builder_.text(from, text);
  if (layout_ == Layout::gemma) {
    return builder_.literal(builder_.text(builder_.literal(from, gemma::kQuote), text),
                            gemma::kQuote);
  }
  return builder_.literal(builder_.text(builder_.literal(from, "\""), text, Spelling::json), "\"");
}

Node JsonRules::gap(Node from, std::string_view fixed) {
  if (layout_ != Layout::free) return builder_.literal(from, layout_ == Layout::fixed ? fixed : "");
  if (!blank_) {
    blank_ = builder_.node();
    builder_.end(builder_.pattern(*blank_, R"( |\n[ \t]{0,64})"));
  }
  return builder_.or_nothing(from, builder_.call(from, *blank_));
}

Node JsonRules::array(Node from, const Shape& shape) {
  const auto [fewest, most] = bounds(shape, "minItems", "maxItems");
  for (const Value* unique : shape.all("uniqueItems")) {
    if (unique->truthy() && most > 1) schema_.reject(*unique, "cannot be enforced. Leave it out.");
  }
  size_t fixed_items = 0;
  const auto item_rule = [&](size_t index) {
    Shape item;
    for (const Value* part : shape.parts) {
      const Value* prefix = part->dict().find("prefixItems");
      const Value* rest = part->dict().find("items");
      // Older drafts list the first items under `items`.
      if (rest != nullptr && rest->is(Type::list)) {
        prefix = std::exchange(rest, part->dict().find("additionalItems"));
      }
      const size_t count = prefix != nullptr ? schema_.list(*prefix).size() : 0;
      fixed_items = std::max(fixed_items, count);
      const Value* own = index < count ? &prefix->items()[index] : rest;
      if (own != nullptr) item = schema_.with(std::move(item), *own);
    }
    return rule_for(std::move(item), Form::json);
  };

  const Node closing = builder_.node();
  const Node filled = builder_.node();
  builder_.link(gap(filled, ""), closing);
  Node at = builder_.literal(from, "[");
  if (fewest == 0) builder_.link(at, closing);
  for (int count = 1; count <= most; ++count) {
    const Node before = count == 1 ? gap(at, "") : gap(builder_.literal(at, ","), " ");
    at = builder_.call(before, item_rule(count - 1));
    if (count < fewest) continue;
    builder_.link(at, filled);
    if (most == Terms::kUnbounded && std::cmp_greater(count, fixed_items)) {
      builder_.link(gap(builder_.literal(at, ","), " "), before);
      break;
    }
  }
  return builder_.literal(closing, "]");
}

}  // namespace tandem::grammar
