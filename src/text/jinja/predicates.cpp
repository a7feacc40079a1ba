// What Jinja calls tests: the names that may follow `is`.

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/string_ops.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;

template <Type... types>
Value has_type(const Value& self, const Arguments& /*arguments*/) {
  return (self.is(types) || ...);
}

Value is_defined(const Value& self, const Arguments& /*arguments*/) {
  return !self.is(Type::undefined);
}

template <bool truth>
Value is_constant(const Value& self, const Arguments& /*arguments*/) {
  return self.is(Type::boolean) && self.truthy() == truth;
}

// Jinja asks only for a length and a subscript, which dicts and undefined values have too.
Value is_sequence(const Value& self, const Arguments& /*arguments*/) {
  return self.is_indexable_list() || self.is(Type::string) || self.is(Type::dict) ||
         self.is(Type::undefined);
}

Value is_callable(const Value& self, const Arguments& /*arguments*/) {
  return self.is(Type::undefined) || (self.is(Type::object) && self.object().is_callable());
}

Value is_escaped(const Value& self, const Arguments& /*arguments*/) { return self.is_markup(); }

template <Operator op>
Value compares(const Value& self, const Arguments& arguments) {
  if (arguments.positional.size() != 1) fault("this test takes one argument");
  return apply(op, self, arguments.positional[0]);
}

Value is_same(const Value& self, const Arguments& arguments) {
  const Value other = arguments.bind({{"other"}})[0];
  if (self.type() != other.type() || self.is(Type::undefined)) return false;
  if (self.is(Type::list)) return &self.items() == &other.items();
  return self.is(Type::dict) ? &self.dict() == &other.dict() : equal(self, other);
}

template <int remainder>
Value has_parity(const Value& self, const Arguments& /*arguments*/) {
  return equal(apply(Operator::modulo, self, 2), remainder);
}

Value is_divisible(const Value& self, const Arguments& arguments) {
  return equal(apply(Operator::modulo, self, arguments.bind({{"num"}})[0]), 0);
}

template <Case style>
Value has_case(const Value& self, const Arguments& /*arguments*/) {
  return has_only_case(to_string(self), style);
}

template <Builtin (*find_by_name)(std::string_view)>
Value is_known(const Value& self, const Arguments& /*arguments*/) {
  return self.is(Type::string) && find_by_name(self.view()) != nullptr;
}

constexpr NamedBuiltin kTests[] = {
    {"defined", is_defined},
    {"undefined", has_type<Type::undefined>},
    {"none", has_type<Type::none>},
    {"string", has_type<Type::string>},
    {"mapping", has_type<Type::dict>},
    {"iterable", has_type<Type::list, Type::dict, Type::string, Type::undefined>},
    {"sequence", is_sequence},
    {"boolean", has_type<Type::boolean>},
    {"integer", has_type<Type::integer>},
    {"float", has_type<Type::real>},
    {"number", has_type<Type::boolean, Type::integer, Type::real>},
    {"true", is_constant<true>},
    {"false", is_constant<false>},
    {"callable", is_callable},
    {"escaped", is_escaped},
    {"sameas", is_same},
    {"odd", has_parity<1>},
    {"even", has_parity<0>},
    {"divisibleby", is_divisible},
    {"lower", has_case<Case::lower>},
    {"upper", has_case<Case::upper>},
    {"filter", is_known<find_filter>},
    {"test", is_known<find_test>},
    {"in", compares<Operator::in>},
    {"equalto", compares<Operator::equal>},
    {"eq", compares<Operator::equal>},
    {"==", compares<Operator::equal>},
    {"ne", compares<Operator::not_equal>},
    {"!=", compares<Operator::not_equal>},
    {"lessthan", compares<Operator::less>},
    {"lt", compares<Operator::less>},
    {"<", compares<Operator::less>},
    {"le", compares<Operator::less_equal>},
    {"<=", compares<Operator::less_equal>},
    {"greaterthan", compares<Operator::greater>},
    {"gt", compares<Operator::greater>},
    {">", compares<Operator::greater>},
    {"ge", compares<Operator::greater_equal>},
    {">=", compares<Operator::greater_equal>},
};

}  // namespace

Builtin find_test(std::string_view name) { return look_up(kTests, name); }

}  // namespace tandem::jinja
