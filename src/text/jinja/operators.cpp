#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/string_ops.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;

// This is far enough inside Integer's range that one more sum or negation cannot overflow it.
constexpr double kMaxInteger = 1e37;

bool divides(Operator op) {
  return op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
}

double real_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::divide:
      return a / b;
    case Operator::power:
      return std::pow(a, b);
    default:
      // Python's remainder has the divisor's sign.
      double remainder = std::fmod(a, b);
      if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
      if (op == Operator::modulo) return std::copysign(remainder, b);
      return std::copysign(std::round((a - remainder) / b), a / b);
  }
}

Integer integer_arithmetic(Operator op, Integer a, Integer b) {
  switch (op) {
    case Operator::add:
      return a + b;
    case Operator::subtract:
      return a - b;
    case Operator::multiply:
      return a * b;
    case Operator::power: {
      // Only 0, 1 and -1 can have an exponent this large, and then its parity is all that counts.
      const Integer exponent = b > 128 ? 128 + b % 2 : b;
      Integer result = 1;
      for (Integer i = 0; i < exponent; ++i) result *= a;
      return result;
    }
    default:
      const bool rounds_down = a % b != 0 && (a < 0) != (b < 0);
      return op == Operator::modulo ? a % b + (rounds_down ? b : 0) : a / b - (rounds_down ? 1 : 0);
  }
}

Value arithmetic(Operator op, const Value& a, const Value& b) {
  if (divides(op) && !b.truthy()) fault("division by zero");
  if (op == Operator::power && !a.truthy() && b.number() < 0) fault("division by zero");
  const double estimate = real_arithmetic(op, a.number(), b.number());
  if (!a.is_integral() || !b.is_integral() || op == Operator::divide ||
      (op == Operator::power && b.integer() < 0)) {
    return estimate;
  }
  if (std::abs(estimate) > kMaxInteger) fault("an integer is beyond the limit of {}", kMaxInteger);
  return integer_arithmetic(op, a.integer(), b.integer());
}

Value concatenate(const Value& a, const Value& b) {
  TextBuilder out;
  out.append(a.string());
  out.append(b.string());
  return out.finish();
}

Value repeat(const Value& sequence, Integer count) {
  if (sequence.length() == 0) return sequence;
  if (sequence.is(Type::string)) {
    TextBuilder out;
    for (Integer i = 0; i < count; ++i) out.append(sequence.string());
    return out.finish();
  }
  std::vector<Value> items;
  Sandbox::Allocation memory;
  for (Integer i = 0; i < count; ++i) {
    memory.grow(sequence.length() * sizeof(Value));
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  memory.release();
  return Value(std::move(items), sequence.sequence());
}

Value combine(Operator op, const Value& a, const Value& b) {
  if (op == Operator::modulo && a.is(Type::string)) return percent_format(a, b);
  a.require_defined();
  b.require_defined();
  if (a.is_number() && b.is_number()) return arithmetic(op, a, b);
  if (op == Operator::add && a.is(Type::string) && b.is(Type::string)) {
    if (!a.is_markup() && !b.is_markup()) return concatenate(a, b);
    return concatenate(escape_html(a), escape_html(b)).as_markup();
  }
  if (op == Operator::add && a.is_indexable_list() && b.is(Type::list) &&
      a.sequence() == b.sequence()) {
    std::vector<Value> items = a.items();
    items.insert(items.end(), b.items().begin(), b.items().end());
    return Value(std::move(items), a.sequence());
  }
  const auto repeats = [](const Value& sequence, const Value& count) {
    return (sequence.is(Type::string) || sequence.is_indexable_list()) && count.is_integral();
  };
  if (op == Operator::multiply && repeats(a, b)) return repeat(a, b.integer());
  if (op == Operator::multiply && repeats(b, a)) return repeat(b, a.integer());
  constexpr std::string_view kSigns[] = {"+", "-", "*", "/", "//", "%", "**"};
  fault("cannot compute {} {} {}", a.type_name(), kSigns[static_cast<size_t>(op)], b.type_name());
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Type::string))
    return find_first(container.view(), item.view()) != std::string::npos;
  if (container.is(Type::dict)) return container.dict().find(item) != nullptr;
  const Value items = container.iterated();
  for (const Value& each : items.items()) {
    if (equal(each, item)) return true;
  }
  return false;
}

Value method_or_undefined(const Value& target, const Value& name) {
  if (target.is(Type::object)) return target.object().attribute(name);
  const Builtin method = find_method(target, name.view());
  if (method == nullptr) return Value::undefined(name);
  return make_function([=](const Arguments& arguments) { return method(target, arguments); });
}

}  // namespace

Value apply(Operator op, const Value& a, const Value& b) {
  switch (op) {
    case Operator::concatenate:
      return concatenate(to_string(a), to_string(b));
    case Operator::equal:
      return equal(a, b);
    case Operator::not_equal:
      return !equal(a, b);
    case Operator::less:
      return less(a, b);
    case Operator::less_equal:
      return less(a, b) || equal(a, b);
    case Operator::greater:
      return less(b, a);
    case Operator::greater_equal:
      return less(b, a) || equal(a, b);
    case Operator::in:
      return contains(b, a);
    case Operator::not_in:
      return !contains(b, a);
    default:
      return combine(op, a, b);
  }
}

Value negate(const Value& value) {
  return value.is_integral() ? Value(-value.integer()) : Value(-value.number());
}

Value get_attribute(const Value& target, const Value& name) {
  target.require_defined();
  if (is_mutating_method(target, name.view())) return Value::undefined(name);
  if (target.is(Type::dict) && find_method(target, name.view()) == nullptr) {
    if (const Value* item = target.dict().find(name)) return *item;
  }
  return method_or_undefined(target, name);
}

Value get_item(const Value& target, const Value& key) {
  target.require_defined();
  if (target.is(Type::dict)) {
    if (const Value* item = target.dict().find(key)) return *item;
  }
  if (key.is(Type::string)) return method_or_undefined(target, key);
  if (!key.is_integral() || !(target.is(Type::string) || target.is_indexable_list())) return {};
  const auto length = static_cast<Integer>(target.length());
  const Integer index = key.integer() < 0 ? key.integer() + length : key.integer();
  if (index < 0 || index >= length) return {};
  if (target.is(Type::list)) return target.items()[index];
  return substring(target, byte_offset(target, index), byte_offset(target, index + 1));
}

Value get_slice(const Value& target, const Value& start, const Value& stop, const Value& step) {
  target.require_defined();
  if (!target.is(Type::string) && !target.is_indexable_list()) {
    fault("cannot slice {}", target.type_name());
  }
  const auto length = static_cast<Integer>(target.length());
  const Integer stride = step.is(Type::none) ? 1 : step.integer();
  if (stride == 0) fault("a slice's step cannot be zero");
  const Integer low = stride > 0 ? 0 : -1;
  const Integer high = low + length;
  const auto bound = [&](const Value& value, Integer otherwise) {
    if (value.is(Type::none)) return otherwise;
    return std::clamp(value.integer() + (value.integer() < 0 ? length : 0), low, high);
  };
  const Integer begin = bound(start, stride > 0 ? low : high);
  const Integer end = bound(stop, stride > 0 ? high : low);
  if (target.is(Type::string) && stride == 1) {
    return substring(target, byte_offset(target, begin), byte_offset(target, std::max(begin, end)));
  }
  const Value all = target.iterated();
  std::vector<Value> items;
  for (Integer i = begin; stride > 0 ? i < end : i > end; i += stride) {
    items.push_back(all.items()[i]);
  }
  if (target.is(Type::string)) return join(items, Value::text(""));
  return Value(std::move(items), target.sequence());
}

}  // namespace tandem::jinja
