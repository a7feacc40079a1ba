#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace tandem::jinja {

// Recursive descent, with Jinja's precedence. The private methods go from loosest to tightest.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression expression();
  // Parses one expression, or several with commas as a tuple. In an `if` or `for` tag, a following
  // "if" belongs to the tag, so conditional expressions are off there.
  Expression expression_list(bool with_conditional = true);
  Expression target();
  // Parses the filters that a block's text goes through. A filter block has no | before its first.
  Expression block_filters(bool starts_with_name);

  // As in Jinja, an unknown filter or test within an `if` fails only when it is reached, so that
  // a template can guard one. Elsewhere it is a syntax error, which reject_unknown reports.
  [[nodiscard]] size_t unknown_count() const { return unknown_.size(); }
  void excuse_unknown_since(size_t count) {
    unknown_.erase(unknown_.begin() + count, unknown_.end());
  }
  void reject_unknown() const;

  // How often these variables have been read so far.
  size_t varargs_reads = 0;
  size_t kwargs_reads = 0;

 private:
  using Kind = Expression::Kind;
  using Signs = std::initializer_list<std::pair<std::string_view, Operator>>;

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression unary();
  Expression postfix(Expression subject);
  Expression primary();

  Expression chain(Kind kind, Signs signs, Expression (ExpressionParser::*operand)());
  std::optional<Operator> accept_operator(Signs signs);
  Expression filter(Expression subject);
  Expression test(Expression subject);
  Expression subscript(Expression subject);
  Expression name_or_constant();
  Expression collection(Kind kind, std::string_view close);
  Expression with_arguments(Expression node);
  Expression named_builtin(Kind kind, Expression subject);
  Expression wrap(Kind kind, Expression operand, Value name = {}) const;
  void adopt(Expression& parent, Expression operand) const;

  TokenStream& tokens_;
  std::vector<SyntaxError> unknown_;
};

}  // namespace tandem::jinja
