#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/jinja/value.h"

namespace tandem::grammar {

// JSON's types, as bits.
using Types = unsigned;
namespace types {
inline constexpr Types kNull = 1;
inline constexpr Types kBoolean = 2;
inline constexpr Types kInteger = 4;
inline constexpr Types kFraction = 8;
inline constexpr Types kNumber = kInteger | kFraction;
inline constexpr Types kString = 16;
inline constexpr Types kArray = 32;
inline constexpr Types kObject = 64;
inline constexpr Types kAny = 127;

Types of(const jinja::Value& value);
}  // namespace types

// All that one value has to meet, with `$ref` and `allOf` worked out.
struct Shape {
  using Values = std::vector<const jinja::Value*>;

  Values parts;    // Schemas, of which only the keywords that hold no alternatives count.
  Values choices;  // Lists of `anyOf` and `oneOf`.
  std::vector<std::string> tags;  // Properties that a `oneOf` needs, to tell its members apart.
  Types types = types::kAny;
  Types bare_among = 0;  // If a string has no quotes, all the types that its reader expects.

  // That keyword's value in each part that has it.
  [[nodiscard]] Values all(std::string_view keyword) const;
  [[nodiscard]] const jinja::Value* first(std::string_view keyword) const;

  auto operator<=>(const Shape&) const = default;
};

// A JSON Schema, read as far as it is asked about. A fault, or a keyword that cannot be enforced,
// is a RequestError that names the keyword and its place.
class Schema {
 public:
  // Both must outlive this.
  Schema(const jinja::Value& root, Budget& budget) : root_(root), budget_(budget) {}

  [[nodiscard]] Shape root() { return with({}, root_); }
  [[nodiscard]] Shape with(Shape shape, const jinja::Value& schema);
  [[nodiscard]] Shape with(Shape shape, const Shape::Values& schemas);
  // One for each member of the shape's first choice.
  [[nodiscard]] std::vector<Shape> branches(Shape shape);
  // For one that the shape does not declare, that of other properties.
  [[nodiscard]] Shape property(const Shape& shape, std::string_view name);
  // What `enum` and `const` leave, of the right types. Absent without either.
  [[nodiscard]] std::optional<Shape::Values> listed(const Shape& shape);
  // One for each way through all of its choices.
  [[nodiscard]] std::vector<Shape> leaves(Shape shape);
  // Over all of its alternatives.
  [[nodiscard]] Types possible_types(const Shape& shape);

  // `value` is a keyword's, within the root. `fault` goes on from "the keyword at its place".
  [[noreturn]] void reject(const jinja::Value& value, std::string_view fault) const;
  [[nodiscard]] int count(const jinja::Value& value) const;
  [[nodiscard]] std::string_view string(const jinja::Value& value) const;
  [[nodiscard]] const std::vector<jinja::Value>& list(const jinja::Value& value) const;
  [[nodiscard]] const jinja::Dict& dict(const jinja::Value& value) const;

 private:
  void add(Shape& shape, const jinja::Value& schema);
  void check(const jinja::Value& schema, int depth);
  [[nodiscard]] const jinja::Value& resolve(const jinja::Value& reference) const;
  [[nodiscard]] Types named_types(const jinja::Value& names) const;
  void tell_apart(const jinja::Value& choice, std::vector<Shape>& branches);
  [[nodiscard]] bool share_no_value(const Shape& a, const Shape& b);
  [[nodiscard]] std::optional<std::string> tag_between(const Shape& a, const Shape& b);
  void spend(size_t steps = 1) { budget_.spend(4 * steps); }

  const jinja::Value& root_;
  Budget& budget_;
  std::map<const jinja::Value*, bool> checked_;  // False while it is being checked.
  std::map<const jinja::Value*, bool> is_one_of_;
};

}  // namespace tandem::grammar
