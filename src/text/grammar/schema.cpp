#include "text/grammar/schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <unordered_set>

#include "text/jinja/print.h"

namespace tandem::grammar {
namespace {

using jinja::Value;
using Type = Value::Type;

constexpr int kMostDepth = 64;

constexpr auto kEnforced = std::to_array<std::string_view>({"enum",
                                                            "const",
                                                            "minimum",
                                                            "maximum",
                                                            "exclusiveMinimum",
                                                            "exclusiveMaximum",
                                                            "multipleOf",
                                                            "minLength",
                                                            "maxLength",
                                                            "pattern",
                                                            "format",
                                                            "items",
                                                            "prefixItems",
                                                            "additionalItems",
                                                            "minItems",
                                                            "maxItems",
                                                            "uniqueItems",
                                                            "properties",
                                                            "required",
                                                            "additionalProperties",
                                                            "patternProperties",
                                                            "propertyNames",
                                                            "minProperties",
                                                            "maxProperties"});

// Any keyword that is in neither list says nothing of a value, as JSON Schema has it.
constexpr auto kRefused = std::to_array<std::string_view>(
    {"if", "not", "contains", "dependencies", "dependentRequired", "dependentSchemas",
     "unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"});

// Zod says "never" so.
bool is_never(const jinja::Dict& schema) {
  const Value* negated = schema.find("not");
  return negated != nullptr && negated->is(negated->truthy() ? Type::boolean : Type::dict);
}

// Adds to `path` if `wanted` is within `value`.
bool find_path(const Value& value, const Value& wanted, std::vector<std::string>& path) {
  if (&value == &wanted) return true;
  const auto leads_on = [&](const Value& inner, std::string step) {
    if (!find_path(inner, wanted, path)) return false;
    path.insert(path.begin(), std::move(step));
    return true;
  };
  for (size_t index = 0; value.is(Type::list) && index < value.items().size(); ++index) {
    if (leads_on(value.items()[index], std::to_string(index))) return true;
  }
  return value.is(Type::dict) &&
         std::ranges::any_of(value.dict().entries(), [&](const auto& entry) {
           return leads_on(entry.second, std::string(entry.first.view()));
         });
}

// One step of a JSON pointer in a URI's fragment.
std::string unescaped(std::string_view step) {
  std::string text;
  for (size_t at = 0; at < step.size(); ++at) {
    const std::string_view next = step.substr(at + 1, 2);
    uint8_t byte = 0;
    if (step[at] == '%' && next.size() == 2 &&
        std::from_chars(next.begin(), next.end(), byte, 16).ptr == next.end()) {
      text += static_cast<char>(byte);
      at += 2;
    } else if (step[at] == '~' && !next.empty()) {
      text += step[++at] == '1' ? '/' : '~';
    } else {
      text += step[at];
    }
  }
  return text;
}

// Equal values have equal keys.
std::string key_of(const Value& value) {
  if (value.is(Type::real) && types::of(value) == types::kInteger) {
    return fmt::format("{:.0f}", value.number() + 0.0);
  }
  jinja::JsonStyle sorted;
  sorted.sort_keys = true;
  return std::string(jinja::to_json(value, sorted).view());
}

void keep_shared(Shape::Values& values, const Shape::Values& others) {
  std::unordered_set<std::string> keys;
  for (const Value* other : others) keys.insert(key_of(*other));
  std::erase_if(values, [&](const Value* value) { return !keys.contains(key_of(*value)); });
}

}  // namespace

Types types::of(const Value& value) {
  if (value.is(Type::real))
    return std::trunc(value.number()) == value.number() ? kInteger : kFraction;
  if (value.is_integral()) return value.is(Type::integer) ? kInteger : kBoolean;
  if (value.is(Type::string)) return kString;
  return value.is(Type::list) ? kArray : value.is(Type::dict) ? kObject : kNull;
}

Shape::Values Shape::all(std::string_view keyword) const {
  Values values;
  for (const Value* part : parts) {
    const Value* value = part->dict().find(keyword);
    if (value != nullptr && (keyword == "const" || !value->is(Type::none))) values.push_back(value);
  }
  return values;
}

const Value* Shape::first(std::string_view keyword) const {
  const Values values = all(keyword);
  return values.empty() ? nullptr : values.front();
}

std::optional<Shape::Values> Schema::listed(const Shape& shape) {
  std::optional<Shape::Values> values;
  const auto limit_to = [&](Shape::Values list) {
    spend(list.size());
    if (values) keep_shared(list, *values);
    values = std::move(list);
  };
  for (const Value* constant : shape.all("const")) limit_to({constant});
  for (const Value* list : shape.all("enum")) {
    Shape::Values items;
    for (const Value& item : list->items()) items.push_back(&item);
    limit_to(std::move(items));
  }
  if (values)
    std::erase_if(*values, [&](const Value* one) { return (types::of(*one) & shape.types) == 0; });
  return values;
}

void Schema::reject(const Value& value, std::string_view fault) const {
  std::vector<std::string> path;
  find_path(root_, value, path);
  if (path.empty()) fail<RequestError>("it {}", fault);
  std::string place = "#";
  for (size_t index = 0; index + 1 < path.size(); ++index) place += "/" + path[index];
  fail<RequestError>("'{}' at {} {}", printable(path.back()), printable(place, 300), fault);
}

int Schema::count(const Value& value) const {
  if (types::of(value) != types::kInteger || value.number() < 0) reject(value, "must be a count.");
  return static_cast<int>(std::min<double>(value.number(), INT32_MAX));
}

std::string_view Schema::string(const Value& value) const {
  if (!value.is(Type::string)) reject(value, "must be a string.");
  return value.view();
}

const std::vector<Value>& Schema::list(const Value& value) const {
  if (!value.is(Type::list)) reject(value, "must be a list.");
  return value.items();
}

const jinja::Dict& Schema::dict(const Value& value) const {
  if (!value.is(Type::dict)) reject(value, "must be an object.");
  return value.dict();
}

const Value& Schema::resolve(const Value& reference) const {
  std::string_view rest = string(reference);
  const Value* value = rest == "#" || rest.starts_with("#/") ? &root_ : nullptr;
  while (value != nullptr && rest.find('/') != std::string_view::npos) {
    rest.remove_prefix(rest.find('/') + 1);
    const std::string step = unescaped(rest.substr(0, rest.find('/')));
    size_t index = SIZE_MAX;
    std::from_chars(step.data(), step.data() + step.size(), index);
    const bool is_item = value->is(Type::list) && index < value->items().size();
    value = is_item                 ? &value->items()[index]
            : value->is(Type::dict) ? value->dict().find(step)
                                    : nullptr;
  }
  if (value == nullptr)
    reject(reference, "leads nowhere. Point into this schema, as #/$defs/NAME.");
  return *value;
}

// Of the schemas that apply to the same value as this one.
void Schema::check(const Value& schema, int depth) {
  if (schema.is(Type::boolean)) return;
  const auto [entry, is_new] = checked_.try_emplace(&schema, false);
  if (entry->second) return;
  if (!is_new || depth > kMostDepth) {
    reject(schema, "refers to itself, or too deeply to others, with no property or item between.");
  }
  const jinja::Dict& keywords = dict(schema);
  for (const auto& [key, value] : keywords.entries()) {
    const std::string_view name = key.view();
    if (std::ranges::count(kRefused, name) > 0 && !is_never(keywords)) {
      reject(value, "cannot be enforced. Leave it out.");
    }
    if (name == "enum" && !value.is(Type::none)) static_cast<void>(list(value));
    if (name == "$ref") check(resolve(value), depth + 1);
    if (name != "allOf" && name != "anyOf" && name != "oneOf") continue;
    is_one_of_[&value] = name == "oneOf";
    for (const Value& member : list(value)) check(member, depth + 1);
  }
  entry->second = true;
}

Types Schema::named_types(const Value& names) const {
  constexpr std::pair<std::string_view, Types> kNames[]{
      {"null", types::kNull},     {"boolean", types::kBoolean}, {"integer", types::kInteger},
      {"number", types::kNumber}, {"string", types::kString},   {"array", types::kArray},
      {"object", types::kObject}};
  Types all = 0;
  for (const Value& name : names.is(Type::list) ? names.items() : std::vector{names}) {
    const auto* known = std::ranges::find_if(kNames, [&](const auto& each) {
      return name.is(Type::string) && name.view() == each.first;
    });
    if (known == std::end(kNames)) reject(names, "must name JSON's types, such as string.");
    all |= known->second;
  }
  return all;
}

void Schema::add(Shape& shape, const Value& schema) {
  spend();
  if (schema.is(Type::boolean) ? !schema.truthy() : is_never(schema.dict())) shape.types = 0;
  if (schema.is(Type::boolean)) return;
  const auto put = [](Shape::Values& values, const Value& value) {
    if (std::ranges::count(values, &value) == 0) values.push_back(&value);
  };
  for (const auto& [key, value] : schema.dict().entries()) {
    const std::string_view name = key.view();
    if (name == "type") shape.types &= named_types(value);
    if (name == "$ref") add(shape, resolve(value));
    if (name == "anyOf" || name == "oneOf") put(shape.choices, value);
    if (std::ranges::count(kEnforced, name) > 0) put(shape.parts, schema);
    if (name != "allOf") continue;
    for (const Value& member : value.items()) add(shape, member);
  }
}

Shape Schema::with(Shape shape, const Value& schema) {
  check(schema, 0);
  add(shape, schema);
  return shape;
}

Shape Schema::with(Shape shape, const Shape::Values& schemas) {
  for (const Value* schema : schemas) shape = with(std::move(shape), *schema);
  return shape;
}

std::vector<Shape> Schema::branches(Shape shape) {
  const Value& choice = *shape.choices.front();
  shape.choices.erase(shape.choices.begin());
  std::vector<Shape> branches;
  for (const Value& member : choice.items()) branches.push_back(with(shape, member));
  if (is_one_of_.at(&choice)) tell_apart(choice, branches);
  return branches;
}

std::vector<Shape> Schema::leaves(Shape shape) {
  if (shape.choices.empty()) return {std::move(shape)};
  const Value& choice = *shape.choices.back();
  shape.choices.pop_back();
  // So that many choices side by side cannot run out of stack.
  if (shape.choices.size() > kMostDepth) throw TooLarge();
  std::vector<Shape> all;
  for (const Value& member : choice.items()) {
    for (Shape& leaf : leaves(with(shape, member))) all.push_back(std::move(leaf));
    spend(all.size());
  }
  return all;
}

bool Schema::share_no_value(const Shape& a, const Shape& b) {
  std::optional<Shape::Values> mine = listed(a);
  const std::optional<Shape::Values> theirs = listed(b);
  if (mine && theirs) keep_shared(*mine, *theirs);
  return mine && theirs && mine->empty();
}

std::optional<std::string> Schema::tag_between(const Shape& a, const Shape& b) {
  for (const Value* properties : a.all("properties")) {
    for (const auto& [key, unused] : dict(*properties).entries()) {
      if (share_no_value(property(a, key.view()), property(b, key.view())))
        return std::string(key.view());
    }
  }
  return std::nullopt;
}

// A value has to meet just one member, which is sure only if they share none.
void Schema::tell_apart(const Value& choice, std::vector<Shape>& branches) {
  std::vector<std::pair<Shape, Shape*>> all;  // Each leaf, and its branch.
  for (Shape& branch : branches) {
    const size_t earlier = all.size();
    for (Shape& leaf : leaves(branch)) {
      for (const auto& [other, its_branch] : std::span(all).first(earlier)) {
        const Types shared = possible_types(leaf) & possible_types(other);
        if (shared == 0 || share_no_value(leaf, other)) continue;
        const auto tag = shared == types::kObject ? tag_between(leaf, other) : std::nullopt;
        if (!tag)
          reject(choice,
                 "has members that may overlap. Use anyOf, or give each a constant property.");
        for (Shape* tagged : {&branch, its_branch}) {
          if (std::ranges::count(tagged->tags, *tag) == 0) tagged->tags.push_back(*tag);
        }
      }
      all.emplace_back(std::move(leaf), &branch);
    }
  }
}

Shape Schema::property(const Shape& shape, std::string_view name) {
  Shape result;
  for (const Value* part : shape.parts) {
    const Value* properties = part->dict().find("properties");
    const bool declares = properties != nullptr && !properties->is(Type::none);
    const Value* own = declares ? dict(*properties).find(name) : nullptr;
    if (own == nullptr) own = part->dict().find("additionalProperties");
    if (own != nullptr && !own->is(Type::none)) result = with(std::move(result), *own);
  }
  return result;
}

Types Schema::possible_types(const Shape& shape) {
  spend();
  Types possible = shape.types;
  if (const auto values = listed(shape)) {
    possible = 0;
    for (const Value* value : *values) possible |= types::of(*value);
  }
  for (const Value* choice : shape.choices) {
    Types any = 0;
    for (const Value& member : choice->items()) any |= possible_types(with({}, member));
    possible &= any;
  }
  return possible;
}

}  // namespace tandem::grammar
