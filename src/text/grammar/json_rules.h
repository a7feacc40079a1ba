#pragma once

#include <deque>
#include <map>

#include "text/grammar/builder.h"
#include "text/grammar/numbers.h"
#include "text/grammar/schema.h"

namespace tandem::grammar {

// Turns a schema into rules. Whatever they match is valid. They leave out some valid spellings:
// properties come in the schema's order, and others only where it speaks of them.
class JsonRules {
 public:
  enum class Layout : uint8_t {
    free,   // A space or an indented new line may follow a bracket, a comma or a colon.
    fixed,  // As chat templates write it: just one space after a comma or a colon.
    gemma,  // No spaces, sorted keys without quotes, and strings between gemma::kQuote.
  };
  enum class Form : uint8_t {
    json,
    xml_arguments,  // <parameter=NAME> and a value for each property, and then </function>.
    xml_value,      // With its closing tag. A string has no quotes or escapes.
  };

  // All must outlive this.
  JsonRules(Builder& builder, const jinja::Value& schema, Layout layout);

  // The rule for the schema's values of these types. A fault is a RequestError.
  Node rule(Types types, Form form = Form::json);

  // In quotes only if it could not be read back without.
  static std::string gemma_key(std::string_view name);

 private:
  struct Members;
  using Key = std::pair<Shape, Form>;

  Node rule_for(Shape shape, Form form);
  void build(Node from, const Shape& shape, Form form);
  Node listed(Node from, const Shape& shape, const Shape::Values& values, Form form);
  Node number(Node from, const Shape& shape);
  Node string(Node from, Term text, Form form);
  Node array(Node from, const Shape& shape);
  Node object(Node from, const Shape& shape, Form form);

  Members members_of(const Shape& shape, Form form);
  Node member(Node rule, Node after_key, Shape value, Form form);
  std::optional<Node> other_members(const Shape& shape, const std::vector<std::string>& declared,
                                    Form form);
  Node gap(Node from, std::string_view fixed);

  NumberRule number_rule(const Shape& shape);
  Term bare_strings(Types others);
  Term string_term(const Shape& shape);
  Term pattern_term(const jinja::Value& keyword, std::string_view pattern);
  std::pair<int, int> bounds(const Shape& shape, std::string_view fewest, std::string_view most);

  Builder& builder_;
  Schema schema_;
  Layout layout_;
  std::optional<Node> blank_;
  std::map<Key, Node> rules_;
  std::deque<std::map<Key, Node>::const_iterator> unbuilt_;  // So that depth takes no stack.
};

}  // namespace tandem::grammar
