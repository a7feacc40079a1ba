#include "text/jinja/expression_parser.h"

#include <algorithm>

namespace tandem::jinja {
namespace {

// A chain of filters or attributes deepens the tree with no recursion in the parser.
constexpr size_t kMaxHeight = 200;

Expression leaf(Expression::Kind kind, Value value = {}) {
  Expression node;
  node.kind = kind;
  node.value = std::move(value);
  return node;
}

Expression literal(Value value) { return leaf(Expression::Kind::literal, std::move(value)); }

}  // namespace

void ExpressionParser::adopt(Expression& parent, Expression operand) const {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxHeight) {
    tokens_.reject(fmt::format("an expression is deeper than the limit of {} levels", kMaxHeight));
  }
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::wrap(Kind kind, Expression operand, Value name) const {
  Expression node = leaf(kind, std::move(name));
  adopt(node, std::move(operand));
  return node;
}

void ExpressionParser::reject_unknown() const {
  if (!unknown_.empty()) throw SyntaxError(unknown_.front());
}

Expression ExpressionParser::expression_list(bool with_conditional) {
  Expression first = with_conditional ? expression() : disjunction();
  if (!tokens_.sees(",")) return first;
  Expression tuple = wrap(Kind::tuple, std::move(first));
  while (tokens_.accept(",") && !tokens_.sees(")") &&
         tokens_.peek().kind != Token::Kind::delimiter) {
    adopt(tuple, with_conditional ? expression() : disjunction());
  }
  return tuple;
}

Expression ExpressionParser::target() {
  const TokenStream::Nesting nesting(tokens_);
  const auto single = [&] {
    if (tokens_.accept("(")) {
      Expression inner = target();
      tokens_.expect(")");
      return inner;
    }
    Expression variable = name_or_constant();
    if (variable.kind != Kind::variable) tokens_.reject("cannot assign to a constant");
    if (!tokens_.accept(".")) return variable;
    return wrap(Kind::attribute, std::move(variable), tokens_.expect_name());
  };
  Expression first = single();
  if (!tokens_.sees(",")) return first;
  Expression tuple = wrap(Kind::tuple, std::move(first));
  while (tokens_.accept(",") && !tokens_.sees(")")) adopt(tuple, single());
  return tuple;
}

Expression ExpressionParser::block_filters(bool starts_with_name) {
  Expression node = leaf(Kind::variable, Value::text(kBlockText));
  if (starts_with_name) node = filter(std::move(node));
  while (tokens_.accept("|")) node = filter(std::move(node));
  return node;
}

Expression ExpressionParser::expression() {
  const TokenStream::Nesting nesting(tokens_);
  const size_t unknown_before = unknown_count();
  Expression node = disjunction();
  while (tokens_.accept("if")) {
    Expression choice = wrap(Kind::conditional, disjunction());
    adopt(choice, std::move(node));
    adopt(choice, tokens_.accept("else") ? expression() : literal({}));
    node = std::move(choice);
    excuse_unknown_since(unknown_before);
  }
  return node;
}

Expression ExpressionParser::disjunction() {
  Expression first = conjunction();
  if (!tokens_.sees("or")) return first;
  Expression node = wrap(Kind::logical_or, std::move(first));
  while (tokens_.accept("or")) adopt(node, conjunction());
  return node;
}

Expression ExpressionParser::conjunction() {
  Expression first = negation();
  if (!tokens_.sees("and")) return first;
  Expression node = wrap(Kind::logical_and, std::move(first));
  while (tokens_.accept("and")) adopt(node, negation());
  return node;
}

Expression ExpressionParser::negation() {
  if (!tokens_.accept("not")) return comparison();
  const TokenStream::Nesting nesting(tokens_);
  return wrap(Kind::logical_not, negation());
}

std::optional<Operator> ExpressionParser::accept_operator(Signs signs) {
  for (const auto& [text, op] : signs) {
    if (op == Operator::not_in && !tokens_.sees("in", 1)) continue;
    if (!tokens_.accept(text)) continue;
    if (op == Operator::not_in) tokens_.take();
    return op;
  }
  return std::nullopt;
}

Expression ExpressionParser::chain(Kind kind, Signs signs,
                                   Expression (ExpressionParser::*operand)()) {
  Expression first = (this->*operand)();
  auto op = accept_operator(signs);
  if (!op) return first;
  Expression node = wrap(kind, std::move(first));
  for (; op; op = accept_operator(signs)) {
    node.operators.push_back(*op);
    adopt(node, (this->*operand)());
  }
  return node;
}

Expression ExpressionParser::comparison() {
  return chain(Kind::comparison,
               {{"==", Operator::equal},
                {"!=", Operator::not_equal},
                {"<", Operator::less},
                {"<=", Operator::less_equal},
                {">", Operator::greater},
                {">=", Operator::greater_equal},
                {"in", Operator::in},
                {"not", Operator::not_in}},
               &ExpressionParser::sum);
}

Expression ExpressionParser::sum() {
  return chain(Kind::arithmetic, {{"+", Operator::add}, {"-", Operator::subtract}},
               &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return chain(Kind::arithmetic, {{"~", Operator::concatenate}}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  return chain(Kind::arithmetic,
               {{"*", Operator::multiply},
                {"/", Operator::divide},
                {"//", Operator::floor_divide},
                {"%", Operator::modulo}},
               &ExpressionParser::power);
}

Expression ExpressionParser::power() {
  return chain(Kind::arithmetic, {{"**", Operator::power}}, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression node = unary();
  while (true) {
    if (tokens_.accept("|")) {
      node = filter(std::move(node));
    } else if (tokens_.accept("is")) {
      node = test(std::move(node));
    } else if (tokens_.sees("(")) {
      node = with_arguments(wrap(Kind::call, std::move(node)));
    } else {
      return node;
    }
  }
}

Expression ExpressionParser::unary() {
  const bool is_minus = tokens_.accept("-");
  if (!is_minus && !tokens_.accept("+")) return postfix(primary());
  const TokenStream::Nesting nesting(tokens_);
  Expression negated = wrap(Kind::negate, unary());
  if (is_minus) return negated;
  // +x is parsed as -(-x), which also requires a number.
  return wrap(Kind::negate, std::move(negated));
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (tokens_.accept(".")) {
      if (tokens_.peek().value.is(Value::Type::integer)) {
        subject = wrap(Kind::item, std::move(subject));
        adopt(subject, literal(tokens_.take().value));
      } else {
        subject = wrap(Kind::attribute, std::move(subject), tokens_.expect_name());
      }
    } else if (tokens_.accept("[")) {
      subject = subscript(std::move(subject));
    } else if (tokens_.sees("(")) {
      subject = with_arguments(wrap(Kind::call, std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [&] {
    return tokens_.sees(":") || tokens_.sees("]") ? literal(Value::none()) : expression();
  };
  Expression node = wrap(Kind::item, std::move(subject));
  adopt(node, tokens_.sees(":") ? bound() : expression());
  if (tokens_.accept(":")) {
    node.kind = Kind::slice;
    adopt(node, bound());
    tokens_.accept(":");
    adopt(node, bound());
  }
  tokens_.expect("]");
  return node;
}

Expression ExpressionParser::primary() {
  if (tokens_.peek().kind == Token::Kind::name) return name_or_constant();
  if (tokens_.accept("[")) return collection(Kind::list, "]");
  if (tokens_.accept("{")) return collection(Kind::dict, "}");
  if (tokens_.accept("(")) {
    Expression inner = tokens_.sees(")") ? leaf(Kind::tuple) : expression_list();
    tokens_.expect(")");
    return inner;
  }
  if (tokens_.peek().kind != Token::Kind::literal) tokens_.reject_in_place_of("an expression");
  if (tokens_.peek().value.is_number()) return literal(tokens_.take().value);
  MarkedText text;  // Adjacent string literals are joined.
  while (tokens_.peek().value.is(Value::Type::string)) text.append(tokens_.take().value.string());
  return literal(Value(std::move(text)));
}

Expression ExpressionParser::name_or_constant() {
  if (tokens_.accept("true") || tokens_.accept("True")) return literal(true);
  if (tokens_.accept("false") || tokens_.accept("False")) return literal(false);
  if (tokens_.accept("none") || tokens_.accept("None")) return literal(Value::none());
  if (tokens_.sees("varargs")) ++varargs_reads;
  if (tokens_.sees("kwargs")) ++kwargs_reads;
  return leaf(Kind::variable, tokens_.expect_name());
}

Expression ExpressionParser::collection(Kind kind, std::string_view close) {
  Expression node = leaf(kind);
  while (!tokens_.sees(close)) {
    adopt(node, expression());
    if (kind == Kind::dict) {
      tokens_.expect(":");
      adopt(node, expression());
    }
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(close);
  return node;
}

Expression ExpressionParser::with_arguments(Expression node) {
  tokens_.expect("(");
  while (!tokens_.sees(")")) {
    if (tokens_.accept("*")) {
      adopt(node, wrap(Kind::spread, expression()));
    } else if (tokens_.accept("**")) {
      adopt(node, wrap(Kind::spread_dict, expression()));
    } else if (tokens_.peek().kind == Token::Kind::name && tokens_.sees("=", 1)) {
      Value name = tokens_.expect_name();
      tokens_.take();
      adopt(node, wrap(Kind::keyword, expression(), std::move(name)));
    } else {
      adopt(node, expression());
    }
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(")");
  return node;
}

Expression ExpressionParser::named_builtin(Kind kind, Expression subject) {
  const int line = tokens_.peek().line;
  Expression node = wrap(kind, std::move(subject), tokens_.expect_name());
  const std::string_view name = node.value.view();
  node.builtin = kind == Kind::filter ? find_filter(name) : find_test(name);
  if (node.builtin == nullptr) {
    unknown_.emplace_back(
        line, fmt::format("the {} '{}' is not supported", kind == Kind::filter ? "filter" : "test",
                          printable(name)));
  }
  return node;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression node = named_builtin(Kind::filter, std::move(subject));
  if (tokens_.sees("(")) node = with_arguments(std::move(node));
  return node;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = tokens_.accept("not");
  Expression node = named_builtin(Kind::test, std::move(subject));
  // One argument needs no parentheses: "x is divisibleby 3".
  const bool sees_name = tokens_.peek().kind == Token::Kind::name && !tokens_.sees("else") &&
                         !tokens_.sees("or") && !tokens_.sees("and") && !tokens_.sees("if");
  if (tokens_.sees("(")) {
    node = with_arguments(std::move(node));
  } else if (sees_name || tokens_.peek().kind == Token::Kind::literal || tokens_.sees("[") ||
             tokens_.sees("{")) {
    adopt(node, postfix(primary()));
  }
  if (negated) node = wrap(Kind::logical_not, std::move(node));
  return node;
}

}  // namespace tandem::jinja
