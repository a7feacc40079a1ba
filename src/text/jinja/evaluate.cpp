#include "text/jinja/evaluate.h"

namespace tandem::jinja {
namespace {

using Kind = Expression::Kind;

Value evaluate_list(const Expression& node, Scope& scope) {
  std::vector<Value> items;
  items.reserve(node.operands.size());
  for (const Expression& operand : node.operands) items.push_back(evaluate(operand, scope));
  return Value(std::move(items),
               node.kind == Kind::tuple ? Value::Sequence::tuple : Value::Sequence::list);
}

Value evaluate_dict(const Expression& node, Scope& scope) {
  Dict dict;
  for (size_t i = 0; i < node.operands.size(); i += 2) {
    const Value key = evaluate(node.operands[i], scope);
    dict.set(key, evaluate(node.operands[i + 1], scope));
  }
  return Value(std::move(dict));
}

Value evaluate_subscript(const Expression& node, Scope& scope) {
  const Value target = evaluate(node.operands[0], scope);
  if (node.kind == Kind::attribute) return get_attribute(target, node.value);
  const Value key = evaluate(node.operands[1], scope);
  if (node.kind == Kind::item) return get_item(target, key);
  const Value stop = evaluate(node.operands[2], scope);
  return get_slice(target, key, stop, evaluate(node.operands[3], scope));
}

Value evaluate_call(const Expression& node, Scope& scope) {
  const Expression& callee = node.operands[0];
  if (callee.kind != Kind::attribute) {
    Object& function = evaluate(callee, scope).object();
    return function.call(evaluate_arguments(node, scope));
  }
  // A method is called directly. A bound-method object would live until the rendering ends.
  const Value target = evaluate(callee.operands[0], scope);
  const std::string_view name = callee.value.view();
  if (const Builtin method = find_method(target, name)) {
    return method(target, evaluate_arguments(node, scope));
  }
  if (is_mutating_method(target, name)) {
    fault("{}.{}() changes its {}, which transformers forbids too", target.type_name(), name,
          target.type_name());
  }
  const Value function = get_attribute(target, callee.value);
  if (function.is(Value::Type::undefined)) {
    fault("{} has no method '{}'", target.type_name(), printable(name));
  }
  return function.object().call(evaluate_arguments(node, scope));
}

Value evaluate_builtin(const Expression& node, Scope& scope) {
  if (node.builtin == nullptr) {
    fault("the {} '{}' is not supported", node.kind == Kind::filter ? "filter" : "test",
          printable(node.value.view()));
  }
  const Value subject = evaluate(node.operands[0], scope);
  return node.builtin(subject, evaluate_arguments(node, scope));
}

// As in Python, the result is the operand that decided it.
Value evaluate_logic(const Expression& node, Scope& scope) {
  Value result;
  for (const Expression& operand : node.operands) {
    result = evaluate(operand, scope);
    if (result.truthy() == (node.kind == Kind::logical_or)) break;
  }
  return result;
}

Value evaluate_chain(const Expression& node, Scope& scope) {
  Value left = evaluate(node.operands[0], scope);
  for (size_t i = 0; i < node.operators.size(); ++i) {
    Value right = evaluate(node.operands[i + 1], scope);
    Value result = apply(node.operators[i], left, right);
    if (node.kind == Kind::comparison && !result.truthy()) return false;
    left = std::move(node.kind == Kind::comparison ? right : result);
  }
  return node.kind == Kind::comparison ? Value(true) : left;
}

}  // namespace

Value evaluate(const Expression& expression, Scope& scope) {
  const Sandbox::Nesting nesting;
  const auto& operands = expression.operands;
  switch (expression.kind) {
    case Kind::variable:
      return scope.get(expression.value);
    case Kind::list:
    case Kind::tuple:
      return evaluate_list(expression, scope);
    case Kind::dict:
      return evaluate_dict(expression, scope);
    case Kind::attribute:
    case Kind::item:
    case Kind::slice:
      return evaluate_subscript(expression, scope);
    case Kind::call:
      return evaluate_call(expression, scope);
    case Kind::filter:
    case Kind::test:
      return evaluate_builtin(expression, scope);
    case Kind::keyword:
    case Kind::spread:
    case Kind::spread_dict:
      return evaluate(operands[0], scope);
    case Kind::negate:
      return negate(evaluate(operands[0], scope));
    case Kind::logical_not:
      return !evaluate(operands[0], scope).truthy();
    case Kind::logical_and:
    case Kind::logical_or:
      return evaluate_logic(expression, scope);
    case Kind::arithmetic:
    case Kind::comparison:
      return evaluate_chain(expression, scope);
    case Kind::conditional:
      return evaluate(operands[evaluate(operands[0], scope).truthy() ? 1 : 2], scope);
    default:
      return expression.value;
  }
}

Arguments evaluate_arguments(const Expression& call, Scope& scope) {
  Arguments arguments;
  for (size_t i = 1; i < call.operands.size(); ++i) {
    const Expression& argument = call.operands[i];
    Value value = evaluate(argument, scope);
    if (argument.kind == Kind::keyword) {
      arguments.keywords.set(argument.value, std::move(value));
    } else if (argument.kind == Kind::spread_dict) {
      for (const auto& [key, item] : value.dict().entries()) arguments.keywords.set(key, item);
    } else if (argument.kind == Kind::spread) {
      const Value all = value.iterated();
      Sandbox::spend(all.items().size());
      arguments.memory.grow(all.items().size() * sizeof(Value));
      arguments.positional.insert(arguments.positional.end(), all.items().begin(),
                                  all.items().end());
    } else {
      arguments.positional.push_back(std::move(value));
    }
  }
  return arguments;
}

void assign(const Expression& target, Value value, Scope& scope) {
  Sandbox::spend(1);
  if (target.kind == Kind::variable) {
    scope.set(target.value.view(), std::move(value));
  } else if (target.kind == Kind::attribute) {
    evaluate(target.operands[0], scope).object().set_attribute(target.value, value);
  } else {
    const Value all = value.iterated();
    if (all.items().size() != target.operands.size()) {
      fault("cannot unpack {} values into {}", all.items().size(), target.operands.size());
    }
    for (size_t i = 0; i < target.operands.size(); ++i) {
      assign(target.operands[i], all.items()[i], scope);
    }
  }
}

}  // namespace tandem::jinja
