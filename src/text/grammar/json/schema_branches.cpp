// Splits a shape into alternatives. `oneOf`, `not` and `if` all need values that fail a schema, and
// a value fails one by breaking any one of its keywords.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "text/grammar/json/schema.h"
#include "text/grammar/json/string_formats.h"

namespace tandem::grammar {
namespace {

using jinja::Value;
using Type = Value::Type;
using Choice = Shape::Choice;

// A shape can fail its excluded schemas in many ways. Only this many are kept.
constexpr size_t kMostWaysToFail = 64;
// Contradictions are searched for in this many levels of required properties.
constexpr int kLookDepth = 2;

Shape of_types(Shape shape, Types types) {
  shape.types &= types;
  return shape;
}

Shape with_member(Shape shape, const Shape::Member& member) {
  add_once(shape.members, member);
  if (member.is_present) shape.types &= types::kObject;
  return shape;
}

Shape with_denial(Shape shape, Types types, const Shape::Denial& denial) {
  add_once(shape.denied, denial);
  return of_types(std::move(shape), types);
}

// Returns the types whose rules can break the keyword by themselves, or 0.
Types types_that_deny(std::string_view name) {
  if (name.ends_with("imum") || name == "multipleOf") return types::kNumber;
  if (name.ends_with("Length") || name == "pattern") return types::kString;
  if (name == "minItems" || name == "maxItems" || name == "items") return types::kArray;
  return name == "minProperties" || name == "maxProperties" ? types::kObject : 0;
}

}  // namespace

std::vector<Shape> Schema::branches(Shape shape) {
  // Lists are split first, because they declare the properties in which a value can differ from
  // what it must fail. Exclusions come before the next condition, so that contradictions end a
  // branch early.
  auto next = std::ranges::find_if(shape.choices,
                                   [](const Choice& each) { return each.kind <= Choice::one_of; });
  if (next == shape.choices.end() && !shape.excluded.empty()) return exclude_all(std::move(shape));
  if (next == shape.choices.end()) next = shape.choices.begin();
  const Choice choice = *next;
  shape.choices.erase(next);
  Shapes branches = choose(shape, choice);
  if (choice.kind > Choice::one_of) {
    std::erase_if(branches,
                  [&](const Shape& each) { return possible_types(each, kLookDepth) == 0; });
  }
  return branches;
}

std::vector<Shape> Schema::leaves(Shape shape) {
  Shapes settled;
  for (Shapes open{std::move(shape)}; !open.empty(); spend(8)) {
    Shape last = std::move(open.back());
    open.pop_back();
    if (last.is_settled()) {
      settled.push_back(std::move(last));
    } else {
      std::ranges::move(branches(std::move(last)), std::back_inserter(open));
    }
  }
  return settled;
}

Schema::Shapes Schema::choose(const Shape& shape, const Choice& choice) {
  if (choice.kind == Choice::dependency) {
    return {with_member(shape, {choice.key, false}),
            with(with_member(shape, {choice.key, true}), *choice.value)};
  }
  if (choice.kind == Choice::condition) {
    const auto going_on = [&](Shape start, std::string_view keyword) {
      const Value* schema = choice.owner->find(keyword);
      return schema != nullptr ? with(std::move(start), *schema) : std::move(start);
    };
    const Shape meant = of_types(shape, shape.meant_types());
    Shape met = with(meant, *choice.value);
    if (possible_types(met, kLookDepth) == 0) return {going_on(meant, "else")};
    return {going_on(std::move(met), "then"), going_on(without(meant, *choice.value), "else")};
  }
  Shapes branches;
  branches.reserve(choice.value->items().size());
  for (const Value& member : choice.value->items()) branches.push_back(with(shape, member));
  if (choice.kind == Choice::one_of) exclude_rivals(choice.value->items(), branches);
  return branches;
}

// Each branch of a `oneOf` has to fail the other members. Members that list their values are
// compared only if they share a value, which keeps a long list of titled constants from taking
// quadratic time.
void Schema::exclude_rivals(const std::vector<Value>& members, Shapes& branches) {
  std::vector<size_t> unlisted;
  std::map<size_t, std::vector<size_t>> listers;  // The key is a value's identity().
  std::vector<std::optional<Values>> lists;
  for (const Shape& branch : branches) {
    const size_t index = lists.size();
    const std::optional<Values>& values = lists.emplace_back(listed(branch));
    if (!values) unlisted.push_back(index);
    for (const Value* value : values.value_or(Values())) listers[identity(*value)].push_back(index);
  }
  for (size_t index = 0; index < branches.size(); ++index) {
    std::set<size_t> rivals(unlisted.begin(), unlisted.end());
    for (size_t other = 0; other < branches.size() && !lists[index]; ++other) rivals.insert(other);
    for (const Value* value : lists[index].value_or(Values())) {
      const std::vector<size_t>& sharing = listers[identity(*value)];
      spend(sharing.size());
      rivals.insert(sharing.begin(), sharing.end());
    }
    spend(rivals.size());
    rivals.erase(index);
    for (const size_t rival : rivals) branches[index].excluded.push_back(&members[rival]);
  }
}

Schema::Shapes Schema::exclude_all(Shape shape) {
  shape.types = shape.meant_types();
  Shapes done;
  std::set<Shape> seen;
  for (Shapes open{std::move(shape)}; !open.empty() && done.size() < kMostWaysToFail;) {
    Shape last = std::move(open.back());
    open.pop_back();
    const bool has_list = std::ranges::any_of(
        last.choices, [](const Choice& each) { return each.kind <= Choice::one_of; });
    if (last.excluded.empty() || has_list) {
      done.push_back(std::move(last));
      continue;
    }
    // The other exclusions are set aside, so that each question about this one stays cheap.
    Values waiting = std::exchange(last.excluded, {});
    const Value& schema = *waiting.back();
    waiting.pop_back();
    Shapes ways = exclude(last, schema);
    for (; !ways.empty(); ways.pop_back()) {
      Shape& way = ways.back();
      way.excluded.insert(way.excluded.begin(), waiting.begin(), waiting.end());
      spend(4 + waiting.size() / 8);
      if (ways.size() == 1 || seen.insert(way).second) open.push_back(std::move(way));
    }
  }
  return done;
}

Schema::Shapes Schema::exclude(const Shape& shape, const Value& schema) {
  const Shape other = with({}, schema);
  // A dropped keyword may have been the one that told the two schemas apart.
  if (reader.read(schema).is_partial || std::ranges::any_of(other.parts, &Keywords::is_partial))
    return {shape};
  const Types shared = possible_types(with(shape, schema), kLookDepth);
  if (shared == 0) return {shape};
  const Shape overlap = of_types(shape, shared);
  Shapes ways;
  std::optional<Shape> simple = exclude_simply(overlap, schema);
  if (simple) ways.push_back(std::move(*simple));
  const Shape rest = ways.empty() ? overlap : of_types(overlap, ~types::kObject);
  if (rest.types != 0) {
    for (const Keywords* part : other.parts) break_keywords(rest, *part, ways);
    for (const Choice& choice : other.choices) break_choice(rest, choice, ways);
    for (const Value* excluded : other.excluded) ways.push_back(with(rest, *excluded));
  }
  const auto is_empty = [&](const Shape& way) { return possible_types(way, kLookDepth) == 0; };
  std::erase_if(ways, is_empty);
  // As a last resort, an object gets a property that only the other schema declares.
  if (std::ranges::none_of(ways,
                           [](const Shape& way) { return (way.types & types::kObject) != 0; })) {
    const std::vector<std::string_view> names = declared(other);
    for (const Keywords* part : other.parts) {
      terms.spend(names.size() / 8);
      for (const std::string_view name : names) break_property(rest, *part, name, ways);
    }
  }
  if (Shape apart = of_types(shape, ~shared); !is_empty(apart)) ways.push_back(std::move(apart));
  return ways;
}

// Returns one way for an object to fail the schema, if there is a way that loses no useful value.
std::optional<Shape> Schema::exclude_simply(const Shape& shape, const Value& schema) {
  if ((shape.types & types::kObject) == 0) return std::nullopt;
  const Shape object = of_types(shape, types::kObject);
  const std::vector<std::string_view> names = declared(shape);
  // A discriminator is always written, because a parser such as Pydantic needs it even if it has a
  // default.
  for (const std::string_view name : names) {
    const std::optional<Values> values = listed(property(shape, name));
    if (!values || values->empty()) continue;
    Shape tagged = with_member(object, {name, true});
    if (possible_types(with(tagged, schema), 1) == 0) return tagged;
  }
  if (shape.first("properties") == nullptr) return std::nullopt;
  for (const std::string_view name : with({}, schema).required()) {
    terms.spend(1 + names.size() / 16);
    if (std::ranges::count(names, name) == 0) return with_member(object, {name, false});
  }
  return std::nullopt;
}

void Schema::break_choice(const Shape& shape, const Choice& choice, Shapes& ways) {
  spend_on_copies(shape, 1);
  if (choice.kind == Choice::dependency) {
    ways.push_back(without(with_member(shape, {choice.key, true}), *choice.value));
  } else if (choice.kind == Choice::condition) {
    if (const Value* then = choice.owner->find("then"))
      ways.push_back(without(with(shape, *choice.value), *then));
    if (const Value* otherwise = choice.owner->find("else")) {
      ways.push_back(without(without(shape, *choice.value), *otherwise));
    }
  } else {
    constexpr size_t kMostPaired = 4;
    const std::vector<Value>& members = choice.value->items();
    spend(members.size());
    Shape none = shape;
    for (const Value& member : members) none.excluded.push_back(&member);
    ways.push_back(std::move(none));
    if (choice.kind != Choice::one_of || members.size() > kMostPaired) return;
    for (size_t second = 1; second < members.size(); ++second) {
      for (size_t first = 0; first < second; ++first)
        ways.push_back(with(shape, {&members[first], &members[second]}));
    }
  }
}

// Adds the ways to fail an `enum` or a `const`.
void Schema::break_list(const Shape& shape, const Shape::Denial& list, Shapes& ways) {
  if (listed(shape)) {
    ways.push_back(with_denial(shape, types::kAny, list));
    return;
  }
  // The rules for these types can exclude single values. An array or object has to differ in size.
  ways.push_back(with_denial(shape, types::kNull | types::kBoolean | types::kString, list));
  Values numbers;
  std::set<size_t> lengths;
  std::set<size_t> key_counts;
  for (const Value& value :
       list.keyword == "enum" ? one_or_many(*list.value) : std::span(list.value, 1)) {
    terms.spend(1);
    if ((types::of(value) & types::kNumber) != 0) numbers.push_back(&value);
    if (value.is(Type::list)) lengths.insert(value.items().size());
    if (value.is(Type::dict)) key_counts.insert(value.dict().entries().size());
  }
  const auto add_other_sizes = [&](Types type, const std::set<size_t>& sizes, const char* fewest,
                                   const char* most) {
    if (sizes.empty()) return;
    ways.push_back(with_denial(shape, type, {most, list.value, list.owner, *sizes.rbegin()}));
    ways.push_back(with_denial(shape, type, {fewest, list.value, list.owner, *sizes.begin()}));
  };
  add_other_sizes(types::kArray, lengths, "minItems", "maxItems");
  add_other_sizes(types::kObject, key_counts, "minProperties", "maxProperties");
  spend_on_copies(shape, numbers.size());
  std::ranges::sort(numbers, [](const Value* a, const Value* b) { return less(*a, *b); });
  for (size_t index = 0; index <= numbers.size(); ++index) {
    Shape& between = ways.emplace_back(of_types(shape, types::kNumber));
    if (index > 0) between.denied.push_back({"maximum", numbers[index - 1], list.owner});
    if (index < numbers.size()) between.denied.push_back({"minimum", numbers[index], list.owner});
  }
}

void Schema::break_property(const Shape& shape, const Keywords& part, std::string_view name,
                            Shapes& ways) {
  if ((shape.types & types::kObject) == 0) return;
  const Shape value = applied_property(shape, name, Dialects::every);
  for (const Value* schema : applied_to(part, name, Dialects::every)) {
    const auto is_same = [&](const Keywords* own) {
      return identity(*own->source) == identity(*schema);
    };
    if (std::ranges::any_of(value.parts, is_same) || possible_types(without(value, *schema)) == 0)
      continue;
    const bool always_fails = possible_types(with(value, *schema), 1) == 0;
    ways.push_back(with_member(shape, {name, true, always_fails ? nullptr : schema}));
  }
}

void Schema::break_keywords(const Shape& shape, const Keywords& part, Shapes& ways) {
  if (std::ranges::count(shape.parts, &part) > 0) return;
  const Shape object = of_types(shape, types::kObject);
  for (const auto& [name, value] : part.entries) {
    const Shape::Denial denial{name, value, &part};
    spend_on_copies(shape, 1);
    if (const Types own = types_that_deny(name); own != 0) {
      const bool is_count = own != types::kNumber && value->is_number() && name != "items";
      ways.push_back(with_denial(
          shape, own, {name, value, &part, is_count ? static_cast<size_t>(count_in(*value)) : 0}));
    } else if (name == "enum" || name == "const") {
      break_list(shape, denial, ways);
    } else if (name == "format" && loose_format_pattern(value->view())) {
      ways.push_back(with_denial(shape, types::kString, denial));
    } else if (name == "contains" &&
               (part.find("minContains") == nullptr || part.find("minContains")->truthy())) {
      ways.push_back(with_denial(shape, types::kArray, denial));
    } else if (name == "additionalProperties" || name == "propertyNames") {
      ways.push_back(with_denial(shape, types::kObject, denial));
    } else if (name == "patternProperties") {
      const auto& entries = value->dict().entries();
      spend_on_copies(shape, entries.size());
      for (size_t index = 0; index < entries.size(); ++index) {
        ways.push_back(
            with_denial(shape, types::kObject, {name, &entries[index].second, &part, index}));
      }
    } else if (name == "prefixItems") {
      spend_on_copies(shape, value->items().size());
      for (size_t index = 0; index < value->items().size(); ++index) {
        ways.push_back(
            with_denial(shape, types::kArray, {name, &value->items()[index], &part, index}));
      }
    } else if (name == "required") {
      spend_on_copies(shape, value->items().size());
      for (const Value& key : value->items())
        ways.push_back(with_member(object, {key.view(), false}));
    } else if (name == "dependencies") {
      for (const auto& [key, needs] : value->dict().entries()) {
        spend_on_copies(shape, one_or_many(needs).size());
        for (const Value& need : one_or_many(needs)) {
          if (!need.is(Type::string)) continue;
          ways.push_back(
              with_member(with_member(object, {key.view(), true}), {need.view(), false}));
        }
      }
    }
  }
  for (const std::string_view name : declared(shape)) break_property(shape, part, name, ways);
}

}  // namespace tandem::grammar
