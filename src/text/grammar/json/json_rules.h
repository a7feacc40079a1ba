#pragma once

#include <deque>
#include <map>
#include <tuple>

#include "text/grammar/builder.h"
#include "text/grammar/json/argument_syntax.h"
#include "text/grammar/json/schema.h"

namespace tandem::grammar {

// Turns a schema into grammar rules. Every text that they match is valid, but they leave out some
// valid spellings: properties come in the schema's order, and undeclared ones only where the schema
// mentions them.
class JsonRules {
 public:
  enum class Layout : uint8_t {
    free,   // A space or an indented new line may follow a bracket, a comma or a colon.
    fixed,  // As chat templates write it: just one space after a comma or a colon.
    gemma,  // No spaces, sorted keys without quotes, and strings between gemma::kQuote.
  };

  // The arguments must outlive this. With a `syntax`, the outermost object is spelled in it. With
  // `string_rules`, in GBNF or Lark, every string value follows those.
  JsonRules(Builder& builder, Schema& schema, Layout layout, const ArgumentSyntax* syntax,
            std::string_view string_rules = "")
      : builder_(builder),
        schema_(schema),
        terms_(schema.terms),
        layout_(layout),
        syntax_(syntax),
        string_rules_(string_rules) {}

  // Returns the rule for the schema's values of these types. A fault is a RequestError, and a
  // KeywordError if one keyword is to blame. After a fault, unfinished rules remain in the builder.
  Node rule(Types types);

  // Quotes the key only if it could not be parsed without quotes.
  static std::string gemma_key(std::string_view name);

 private:
  enum class Form : uint8_t {
    json,
    arguments,   // An object in the ArgumentSyntax.
    elements,    // An array or object within a value, in a syntax that nests.
    bare_value,  // With its closing tag. A string has no quotes or escapes.
  };
  using Key = std::pair<Shape, Form>;
  struct Rule {
    Node node;
    const jinja::Value* choice;     // The nearest keyword whose alternatives led to this rule.
    std::vector<const Key*> needs;  // Its branches, or the values that it requires.
  };
  // The strings of a term whose length is within a range.
  struct Strings {
    Term term;
    Range length;

    auto operator<=>(const Strings&) const = default;
  };
  // A requirement that the rules can write `count` different values. Otherwise an array or object
  // that forbids duplicates could never end.
  struct Variety {
    std::vector<Node> rules;
    int count;
    const jinja::Value* keyword;
  };
  // The rules for an object's members, each of which is a key and its value.
  struct Members {
    struct Declared {
      std::string_view name;
      Node rule;
      bool is_required;
    };

    std::vector<Declared> declared;
    std::optional<Node> others;
    std::vector<Node> other_keys;
  };
  struct WantedItems;

  Node rule_for(Shape shape, Form form, bool is_needed = false);
  void build(Node from, const Shape& shape, Form form);
  Node listed(Node from, const Shape& shape, const Values& values, Form form);
  Node number(Node from, const Shape& shape);
  Node gap(Node from, std::string_view fixed);
  Node open_bracket(Node from, std::string_view bracket, bool is_unique);
  void check_variety();
  [[noreturn]] void blame_contradiction(const Key& root, Node first, const std::vector<bool>& live);
  [[noreturn]] void blame_size();

  Strings strings_of(const Shape& shape);
  bool has(const Strings& strings, std::string_view text);
  Term bare_strings(Types others);
  [[nodiscard]] std::string_view tag_after_bare_string() const {
    return syntax_->nests ? syntax_->key_start : syntax_->value_end;
  }
  Node text(Node from, Strings strings, Spelling spelling);
  Node string(Node from, const Strings& strings, Form form);

  Node array(Node from, const Shape& shape, Form form);
  int rivals_before(const Shape& shape, int place);
  static std::vector<WantedItems> wanted_items(const Shape& shape);

  Node object(Node from, const Shape& shape, Form form);
  std::vector<Strings> keys_of(Shape any_key);
  Members members_of(const Shape& shape, Form form);
  Node declared_member(std::string_view name, Shape value, Form form, bool is_required);
  void add_other_members(const Shape& shape, const std::vector<Strings>& keys, Members& members,
                         Form form);
  Node other_key(const Strings& names, Form form);
  // Returns the form of the values of an object of this form.
  [[nodiscard]] Form value_form(Form form) const {
    return form != Form::json && syntax_->has_bare_strings() ? Form::bare_value : Form::json;
  }
  // An undeclared member has no `name`.
  Node member(Node rule, Node after_key, Node value, Form form,
              std::optional<std::string_view> name);
  // Returns the types among which a parser has to tell a bare value of this shape.
  Types types_read(const Shape& value) {
    // If any value is valid, it does not matter which type the parser reads it as.
    return value == Shape() ? types::kString : schema_.possible_types(value);
  }

  Builder& builder_;
  Schema& schema_;
  Terms& terms_;
  Layout layout_;
  const ArgumentSyntax* syntax_;
  std::string_view string_rules_;
  std::optional<Node> blank_;
  std::map<Key, Rule> rules_;
  // A queue, so that nesting needs no recursion.
  std::deque<std::map<Key, Rule>::iterator> unbuilt_;
  Rule* building_ = nullptr;
  std::map<Strings, Node> strings_;
  std::map<NumberRule, Node> numbers_;
  std::map<std::tuple<std::string_view, Node, Form>, Node> members_;
  std::vector<Variety> varieties_;
  std::vector<std::pair<const jinja::Value*, size_t>> costs_;  // Each rule's keyword and steps.
};

}  // namespace tandem::grammar
