// What a shape says of a value, of its properties and of its items.

#include "text/grammar/json/schema.h"

#include <algorithm>
#include <unordered_set>

namespace tandem::grammar {
namespace {

using jinja::Value;
using Type = Value::Type;

Values addresses_of(std::span<const Value> values) {
  Values addresses;
  addresses.reserve(values.size());
  for (const Value& value : values) addresses.push_back(&value);
  return addresses;
}

size_t prefix_length(const Keywords& part) {
  const Value* prefix = part.find("prefixItems");
  return prefix != nullptr ? prefix->items().size() : 0;
}

}  // namespace

size_t Schema::identity(const Value& value) {
  if (const auto known = identities_.find(&value); known != identities_.end()) return known->second;
  std::string text = canonical_json(value);
  spend(text.size() / 8);
  return identities_[&value] = texts_.try_emplace(std::move(text), texts_.size()).first->second;
}

void Schema::keep_values(Values& values, const Values& others, bool keeps_shared) {
  terms.spend(values.size() + others.size());
  std::unordered_set<size_t> known;
  for (const Value* other : others) known.insert(identity(*other));
  std::erase_if(
      values, [&](const Value* value) { return known.contains(identity(*value)) != keeps_shared; });
}

Shape Schema::with(Shape shape, const Value& schema) {
  using Choice = Shape::Choice;
  const Keywords& keywords = reader.read(schema);
  spend(1 + shape.size() / 8);
  shape.types &= keywords.types;
  for (const auto& [name, value] : keywords.entries) {
    if (name == "$ref" || name == "allOf") {
      shape = name == "$ref" ? with(std::move(shape), *value)
                             : with(std::move(shape), addresses_of(value->items()));
    } else if (name == "anyOf" || name == "oneOf") {
      add_once(shape.choices,
               {name == "anyOf" ? Choice::any_of : Choice::one_of, value, &keywords, {}});
    } else if (name != "if" && name != "then" && name != "else") {
      add_once(shape.parts, &keywords);
    }
    if (name == "not") add_once(shape.excluded, value);
    if (name == "if" && (keywords.find("then") != nullptr || keywords.find("else") != nullptr)) {
      add_once(shape.choices, {Choice::condition, value, &keywords, {}});
    }
    if (name != "dependencies") continue;
    for (const auto& [key, needs] : value->dict().entries()) {
      terms.spend(1 + shape.choices.size() / 8);
      if (needs.is(Type::list) || needs.is(Type::string)) continue;
      add_once(shape.choices, {Choice::dependency, &needs, &keywords, key.view()});
    }
  }
  return shape;
}

Shape Schema::with(Shape shape, const Values& schemas) {
  for (const Value* schema : schemas) shape = with(std::move(shape), *schema);
  return shape;
}

Shape Schema::without(Shape shape, const Value& schema) {
  add_once(shape.excluded, &schema);
  return shape;
}

std::optional<Values> Schema::listed(const Shape& shape) {
  std::optional<Values> values;
  const auto limit_to = [&](Values list) {
    spend(list.size());
    if (values) keep_values(list, *values, true);
    values = std::move(list);
  };
  for (const Value* constant : shape.all("const")) limit_to({constant});
  for (const Value* list : shape.all("enum")) limit_to(addresses_of(list->items()));
  if (shape.exact != nullptr) limit_to({shape.exact});
  if (!values) return values;
  std::erase_if(*values, [&](const Value* one) { return (types::of(*one) & shape.types) == 0; });
  Values denied = shape.all_denied("const");
  for (const Value* list : shape.all_denied("enum")) {
    for (const Value& item : list->items()) denied.push_back(&item);
  }
  spend(denied.size());
  if (!denied.empty()) keep_values(*values, denied, false);
  return values;
}

std::vector<std::string_view> Schema::declared(const Shape& shape) {
  std::vector<std::string_view> names = shape.declared();
  spend(names.size() + shape.required().size() / 4);
  for (const Value* dependencies : shape.all("dependencies")) {
    for (const auto& [key, needs] : dependencies->dict().entries())
      spend(one_or_many(needs).size());
  }
  return names;
}

NumberRule Schema::numbers(const Shape& shape) {
  spend(2 * shape.size());
  NumberRule rule((shape.types & types::kFraction) == 0);
  for (const std::string_view keyword :
       {"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"}) {
    const bool is_lower = keyword.ends_with("inimum");
    const bool is_exclusive = keyword.starts_with("exclusive");
    for (const Value* bound : shape.all(keyword)) rule.add_bound(*bound, is_lower, is_exclusive);
    for (const Value* bound : shape.all_denied(keyword))
      rule.add_bound(*bound, !is_lower, !is_exclusive);
  }
  for (const Value* step : shape.all("multipleOf")) rule.add_step(*step, true);
  for (const Value* step : shape.all_denied("multipleOf")) rule.add_step(*step, false);
  if ((shape.types & types::kInteger) == 0) rule.add_step(Value(1), false);
  return rule;
}

// With Dialects::some this returns each schema that may apply, and with `every` only those that
// surely do.
Values Schema::applied_to(const Keywords& part, std::string_view name, Dialects dialects) {
  const Value* properties = part.find("properties");
  const Value* own = properties != nullptr ? properties->dict().find(name) : nullptr;
  Values schemas;
  if (own != nullptr) schemas.push_back(own);
  bool is_covered = own != nullptr;
  if (const Value* patterns = part.find("patternProperties")) {
    const Dialects opposite = dialects == Dialects::some ? Dialects::every : Dialects::some;
    for (const auto& [pattern, schema] : patterns->dict().entries()) {
      spend();
      if (terms.has(reader.pattern(pattern.view(), dialects), name)) schemas.push_back(&schema);
      is_covered = is_covered || terms.has(reader.pattern(pattern.view(), opposite), name);
    }
  }
  const Value* additional = part.find("additionalProperties");
  if (additional != nullptr && !is_covered) schemas.push_back(additional);
  return schemas;
}

// Returns the shape's parts that `top` applies to the same value. Its `unevaluated` keywords see
// what those evaluate.
std::vector<const Keywords*> Schema::parts_beneath(const Shape& shape, const Keywords& top) {
  std::vector<const Keywords*> found{&top};
  for (size_t index = 0; index < found.size(); ++index) {
    spend(found.size());
    for (const auto& [name, value] : found[index]->entries) {
      Values schemas;
      if (name == "$ref" || name == "if" || name == "then" || name == "else" ||
          name.ends_with("Of")) {
        if (name != "multipleOf") schemas = addresses_of(one_or_many(*value));
      } else if (name == "dependencies") {
        for (const auto& [key, needs] : value->dict().entries()) {
          terms.spend(1);
          if (needs.is(Type::dict)) schemas.push_back(&needs);
        }
      }
      for (const Value* schema : schemas) {
        terms.spend(1 + found.size() / 32);
        add_once(found, &reader.read(*schema));
      }
    }
  }
  std::erase_if(found,
                [&](const Keywords* part) { return std::ranges::count(shape.parts, part) == 0; });
  return found;
}

template <class Evaluates>
Shape Schema::with_unevaluated(Shape value, const Shape& shape, std::string_view keyword,
                               Evaluates evaluates) {
  for (const Keywords* part : shape.parts) {
    const Value* schema = part->find(keyword);
    if (schema == nullptr) continue;
    const auto covers = [&](const Keywords* other) {
      return evaluates(*other) || (other != part && other->find(keyword) != nullptr);
    };
    if (std::ranges::none_of(parts_beneath(shape, *part), covers))
      value = with(std::move(value), *schema);
  }
  return value;
}

Shape Schema::applied_property(const Shape& shape, std::string_view name, Dialects dialects) {
  Shape value;
  spend(shape.parts.size() + shape.members.size() / 16);
  for (const Keywords* part : shape.parts)
    value = with(std::move(value), applied_to(*part, name, dialects));
  for (const Shape::Member& member : shape.members) {
    if (member.name == name && member.fails != nullptr) add_once(value.excluded, member.fails);
  }
  if (shape.exact != nullptr && shape.exact->is(Type::dict))
    value.exact = shape.exact->dict().find(name);
  if (shape.forbids(name)) value.types = 0;
  return value;
}

Shape Schema::property(const Shape& shape, std::string_view name) {
  Shape value = applied_property(shape, name, Dialects::some);
  return with_unevaluated(
      std::move(value), shape, "unevaluatedProperties",
      [&](const Keywords& part) { return !applied_to(part, name, Dialects::every).empty(); });
}

Shape Schema::other_property(const Shape& shape, const std::vector<std::string_view>& patterns) {
  const auto schemas_in = [&](const Keywords& part) {
    Values schemas;
    const Value* own = part.find("patternProperties");
    for (const std::string_view pattern : patterns) {
      const Value* schema = own != nullptr ? own->dict().find(pattern) : nullptr;
      if (schema != nullptr) schemas.push_back(schema);
    }
    const Value* additional = part.find("additionalProperties");
    if (schemas.empty() && additional != nullptr) schemas.push_back(additional);
    return schemas;
  };
  Shape value;
  spend(shape.parts.size());
  for (const Keywords* part : shape.parts) value = with(std::move(value), schemas_in(*part));
  return with_unevaluated(std::move(value), shape, "unevaluatedProperties",
                          [&](const Keywords& part) { return !schemas_in(part).empty(); });
}

Shape Schema::item(const Shape& shape, size_t index) {
  const auto schema_in = [&](const Keywords& part) {
    return index < prefix_length(part) ? &part.find("prefixItems")->items()[index]
                                       : part.find("items");
  };
  Shape value;
  terms.spend(shape.size());
  for (const Keywords* part : shape.parts) {
    if (const Value* schema = schema_in(*part)) value = with(std::move(value), *schema);
  }
  for (const Shape::Denial& denial : shape.denied) {
    if (denial.keyword == "contains" ||
        (denial.keyword == "prefixItems" && denial.index == index)) {
      add_once(value.excluded, denial.value);
    }
  }
  if (shape.exact != nullptr && index < shape.exact->items().size())
    value.exact = &shape.exact->items()[index];
  return with_unevaluated(std::move(value), shape, "unevaluatedItems",
                          [&](const Keywords& part) { return schema_in(part) != nullptr; });
}

bool Schema::can_be_object(const Shape& shape, int depth) {
  const std::vector<std::string_view> required = shape.required();
  terms.spend(required.size() / 4);
  return std::ranges::all_of(required, [&](std::string_view name) {
    spend(1 + shape.members.size() / 16);
    return depth == 0
               ? !shape.forbids(name)
               : possible_types(applied_property(shape, name, Dialects::every), depth - 1) != 0;
  });
}

Types Schema::possible_types(const Shape& shape, int depth) {
  spend(2 + shape.parts.size() + (shape.denied.size() + shape.members.size()) / 16);
  Types possible = shape.types;
  std::optional<Values> values = listed(shape);
  for (const Value* schema : shape.excluded) {
    // A value surely meets an excluded schema if the shape has all of that schema's parts, other
    // than its lists of values.
    const Shape other = with({}, *schema);
    const auto is_implied = [&](const Keywords* part) {
      const bool only_lists = std::ranges::all_of(part->entries, [](const Keywords::Entry& entry) {
        return entry.first == "enum" || entry.first == "const";
      });
      return only_lists || std::ranges::count(shape.parts, part) > 0;
    };
    if (!other.is_settled() || !std::ranges::all_of(other.parts, is_implied)) continue;
    const std::optional<Values> theirs = listed(other);
    if (!theirs) possible &= ~other.types;
    if (theirs && values) keep_values(*values, *theirs, false);
  }
  if (values) {
    Types any = 0;
    for (const Value* value : *values) any |= types::of(*value);
    possible &= any;
  }
  const auto is_empty = [](Range range) { return range.fewest > range.most; };
  if ((possible & types::kString) != 0 && is_empty(shape.range("minLength", "maxLength")))
    possible &= ~types::kString;
  if ((possible & types::kArray) != 0 && is_empty(shape.range("minItems", "maxItems")))
    possible &= ~types::kArray;
  if ((possible & types::kObject) != 0 && !can_be_object(shape, depth)) possible &= ~types::kObject;
  for (const Shape::Choice& choice : shape.choices) {
    if (choice.kind > Shape::Choice::one_of || possible == 0) continue;
    Shape rest = shape;
    rest.choices.clear();
    Types any = 0;
    for (const Value& member : choice.value->items()) {
      if ((possible & ~any) != 0) any |= possible_types(with(rest, member), depth);
    }
    possible &= any;
  }
  return possible;
}

// Returns kAny if the shape does not constrain the property's type.
Types Schema::declared_types(const Shape& shape, std::string_view name) {
  Types possible = possible_types(applied_property(shape, name, Dialects::every));
  for (const Shape::Choice& choice : shape.choices) {
    const bool is_list = choice.kind <= Shape::Choice::one_of;
    Values members = is_list ? addresses_of(choice.value->items()) : Values{choice.value};
    if (choice.kind == Shape::Choice::condition)
      members = {choice.owner->find("then"), choice.owner->find("else")};
    Types any = 0;
    for (const Value* member : members) {
      const Types own = member != nullptr ? declared_types(with({}, *member), name) : 0;
      if (own != types::kAny) any |= own;
    }
    if (any != 0 && (is_list || possible == types::kAny)) possible &= any;
  }
  return possible;
}

Types Schema::parameter_types(std::string_view name) { return declared_types(root(), name); }

}  // namespace tandem::grammar
