#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/json/numbers.h"
#include "text/grammar/json/shape.h"

namespace tandem::grammar {

// A JSON Schema, read as far as it is asked about. It answers with shapes. Where it cannot be
// exact, a shape leaves out some valid values, and never admits an invalid one.
class Schema {
 public:
  // `root` and `budget` must outlive this. The rest is as for KeywordReader.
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
  // The value of a property that the shape does not declare, whose key matches just these patterns.
  [[nodiscard]] Shape other_property(const Shape& shape,
                                     const std::vector<std::string_view>& patterns);
  [[nodiscard]] Shape item(const Shape& shape, size_t index);
  // As Shape::declared(), within the budget.
  [[nodiscard]] std::vector<std::string_view> declared(const Shape& shape);
  // What `enum` and `const` leave, of the right types. Absent without either.
  [[nodiscard]] std::optional<Values> listed(const Shape& shape);
  [[nodiscard]] NumberRule numbers(const Shape& shape);
  // No value of another type meets the shape. It looks at required properties `depth` levels down.
  [[nodiscard]] Types possible_types(const Shape& shape, int depth = 0);
  // The types of one of the root's properties, in those of its alternatives that give it any.
  [[nodiscard]] Types parameter_types(std::string_view name);

  // The alternatives of a shape that is not settled, each a step nearer to that.
  [[nodiscard]] std::vector<Shape> branches(Shape shape);
  // The settled shapes that together make the shape.
  [[nodiscard]] std::vector<Shape> leaves(Shape shape);

 private:
  using Shapes = std::vector<Shape>;

  // Equal values have the same number.
  size_t identity(const jinja::Value& value);
  void keep_values(Values& values, const Values& others, bool keeps_shared);
  // The schemas that one part gives to a property of this name.
  Values applied_to(const Keywords& part, std::string_view name, Dialects dialects);
  // With Dialects::every it is wider than property(): no valid value of the property is left out.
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
