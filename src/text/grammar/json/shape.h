#pragma once

#include <algorithm>
#include <compare>
#include <string_view>
#include <vector>

#include "text/grammar/json/keywords.h"

namespace tandem::grammar {

using Values = std::vector<const jinja::Value*>;

template <class Element>
void add_once(std::vector<Element>& list, const Element& element) {
  if (std::ranges::find(list, element) == list.end()) list.push_back(element);
}

// All the constraints that one value has to meet, with `$ref` and `allOf` resolved. It points into
// its schema.
struct Shape {
  // A keyword that offers alternatives.
  struct Choice {
    enum Kind : uint8_t { any_of, one_of, condition, dependency };

    Kind kind;
    const jinja::Value* value;  // The members, the schema of the `if`, or the dependent schema.
    const Keywords* owner;
    std::string_view key;  // The property that a dependent schema depends on.

    auto operator<=>(const Choice&) const = default;
  };
  // A keyword that the value has to break. For `prefixItems` and `patternProperties`, `value` is
  // the single schema at `index`. For a keyword such as `maxItems`, `index` is its count.
  struct Denial {
    std::string_view keyword;
    const jinja::Value* value;
    const Keywords* owner;
    size_t index = 0;

    auto operator<=>(const Denial&) const = default;
  };
  // A property that has to be absent, or present. If present, its value must fail `fails`, unless
  // that is null.
  struct Member {
    std::string_view name;
    bool is_present;
    const jinja::Value* fails = nullptr;

    auto operator<=>(const Member&) const = default;
  };

  std::vector<const Keywords*> parts;  // Only their keywords that offer no alternatives count.
  std::vector<Choice> choices;
  Values excluded;  // The value has to fail these schemas.
  std::vector<Denial> denied;
  std::vector<Member> members;
  const jinja::Value* exact = nullptr;  // The value has to equal this.
  Types types = types::kAny;
  Types bare_among = 0;  // For a string without quotes, all the types that its parser expects.

  // A settled shape has no alternatives left, so a rule can be written for it.
  [[nodiscard]] bool is_settled() const { return choices.empty() && excluded.empty(); }
  // Estimates the work to copy or to search the shape.
  [[nodiscard]] size_t size() const {
    return parts.size() + choices.size() + excluded.size() + denied.size() + members.size();
  }
  // Returns the keyword's value from each part that has it.
  [[nodiscard]] Values all(std::string_view keyword) const;
  [[nodiscard]] const jinja::Value* first(std::string_view keyword) const;
  [[nodiscard]] Values all_denied(std::string_view keyword) const;
  // Returns the range that a pair of keywords, such as `minItems` and `maxItems`, allows.
  [[nodiscard]] Range range(std::string_view fewest, std::string_view most) const;
  // Returns the names of the declared properties, in the schema's order.
  [[nodiscard]] std::vector<std::string_view> declared() const;
  [[nodiscard]] std::vector<std::string_view> required() const;
  [[nodiscard]] bool forbids(std::string_view name) const;
  // Returns the intended types: a schema with properties or items but no type means an object or an
  // array.
  [[nodiscard]] Types meant_types() const;

  auto operator<=>(const Shape&) const = default;
};

}  // namespace tandem::grammar
