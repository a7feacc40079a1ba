#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/json/numbers.h"
#include "text/grammar/json/shape.h"

namespace tandem::grammar {

// A JSON Schema, which is read lazily and answers questions with shapes. Where it cannot be exact,
// a shape leaves out some valid values, and never admits an invalid one.
class Schema {
 public:
  // `root` and `budget` must outlive this. The other arguments are KeywordReader's.
  Schema(const jinja::Value& root, Budget& budget, bool is_strict,
         KeywordReader::Omissions omissions)
      : terms(budget), reader(root, terms, is_strict, std::move(omissions)), root_(root) {}

  Terms terms;
  KeywordReader reader;

  [[nodiscard]] Shape root() { return with({}, root_); }
  [[nodiscard]] Shape with(Shape shape, const jinja::Value& schema);
  [[nodiscard]] Shape with(Shape shape, const Values& schemas);
  [[nodiscard]] static Shape without(Shape shape, const jinja::Value& schema);

  [[nodiscard]] Shape property(const Shape& shape, std::string_view name);
  // Returns the shape of an undeclared property whose key matches exactly these patterns.
  [[nodiscard]] Shape other_property(const Shape& shape,
                                     const std::vector<std::string_view>& patterns);
  [[nodiscard]] Shape item(const Shape& shape, size_t index);
  // Works like Shape::declared(), and charges the work to the budget.
  [[nodiscard]] std::vector<std::string_view> declared(const Shape& shape);
  // Returns the values that `enum` and `const` allow and that have the right types, or nothing if
  // the shape has neither keyword.
  [[nodiscard]] std::optional<Values> listed(const Shape& shape);
  [[nodiscard]] NumberRule numbers(const Shape& shape);
  // Returns the types that a value of the shape could have. It checks required properties `depth`
  // levels down.
  [[nodiscard]] Types possible_types(const Shape& shape, int depth = 0);
  // Returns the types of one of the root's properties, from those alternatives that give it a type.
  [[nodiscard]] Types parameter_types(std::string_view name);

  // Splits a shape that is not settled into alternatives, each of which is a step nearer to
  // settled.
  [[nodiscard]] std::vector<Shape> branches(Shape shape);
  // Splits a shape all the way, into settled shapes.
  [[nodiscard]] std::vector<Shape> leaves(Shape shape);

 private:
  using Shapes = std::vector<Shape>;

  // Returns a number that is the same for equal values.
  size_t identity(const jinja::Value& value);
  void keep_values(Values& values, const Values& others, bool keeps_shared);
  // Returns the schemas that one part applies to a property of this name.
  Values applied_to(const Keywords& part, std::string_view name, Dialects dialects);
  // With Dialects::every this is wider than property(): it leaves out no valid value of the
  // property.
  Shape applied_property(const Shape& shape, std::string_view name, Dialects dialects);
  std::vector<const Keywords*> parts_beneath(const Shape& shape, const Keywords& top);
  template <class Evaluates>
  Shape with_unevaluated(Shape value, const Shape& shape, std::string_view keyword,
                         Evaluates evaluates);
  bool can_be_object(const Shape& shape, int depth);
  Types declared_types(const Shape& shape, std::string_view name);

  Shapes choose(const Shape& shape, const Shape::Choice& choice);
  void exclude_rivals(const std::vector<jinja::Value>& members, Shapes& branches);
  Shapes exclude_all(Shape shape);
  Shapes exclude(const Shape& shape, const jinja::Value& schema);
  std::optional<Shape> exclude_simply(const Shape& shape, const jinja::Value& schema);
  void break_choice(const Shape& shape, const Shape::Choice& choice, Shapes& ways);
  void break_list(const Shape& shape, const Shape::Denial& list, Shapes& ways);
  void break_keywords(const Shape& shape, const Keywords& part, Shapes& ways);
  void break_property(const Shape& shape, const Keywords& part, std::string_view name,
                      Shapes& ways);

  void spend(size_t steps = 1) { terms.spend(4 * steps); }
  void spend_on_copies(const Shape& shape, size_t copies) {
    spend(copies * (1 + shape.size() / 8));
  }

  const jinja::Value& root_;
  std::unordered_map<const jinja::Value*, size_t> identities_;
  std::unordered_map<std::string, size_t> texts_;
};

}  // namespace tandem::grammar
