// The filters that convert or measure one value.

#include <charconv>
#include <cmath>
#include <optional>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/string_ops.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;

// Parses the whole text as Python would, allowing surrounding spaces, a plus sign and underscores.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Sandbox::spend_on_characters(text.size());
  std::string digits(trimmed(text, Side::both));
  if (digits.starts_with('_') || digits.ends_with('_')) return std::nullopt;
  std::erase(digits, '_');
  const char* end = digits.data() + digits.size();
  Number number{};
  const auto result =
      std::from_chars(digits.data() + (digits.starts_with('+') ? 1 : 0), end, number, base...);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

std::optional<double> to_real(const Value& value) {
  value.require_defined();
  if (value.is(Type::string)) return parse_number<double>(value.view());
  return value.is_number() ? std::optional(value.number()) : std::nullopt;
}

Value float_filter(const Value& self, const Arguments& arguments) {
  const auto number = to_real(self);
  return number ? Value(*number) : arguments.bind({{"default", 0.0}})[0];
}

Value int_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"default", 0}, {"base", 10}});
  if (self.is_integral()) return self.integer();
  if (const Integer base = bound[1].integer(); self.is(Type::string) && base >= 2 && base <= 36) {
    std::string_view digits = self.view();
    if (digits.starts_with(base == 16 ? "0x" : base == 8 ? "0o" : base == 2 ? "0b" : "  ")) {
      digits.remove_prefix(2);
    }
    if (const auto exact = parse_number<int64_t>(digits, static_cast<int>(base))) return *exact;
  }
  const auto number = to_real(self);
  if (!number || !std::isfinite(*number)) return bound[0];
  if (std::abs(*number) > 1e37) fault("{} is too large for an integer", *number);
  return static_cast<Integer>(*number);
}

Value round_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"precision", 0}, {"method", Value::text("common")}});
  const Integer precision = bound[0].integer();
  if (precision < -30 || precision > 300) fault("round's precision is outside -30 to 300");
  const double scale = std::pow(10.0, static_cast<double>(precision));
  const std::string_view method = bound[1].view();
  // Python converts through an integer, which has no negative zero.
  if (method == "ceil") return (std::ceil(self.number() * scale) + 0.0) / scale;
  if (method == "floor") return (std::floor(self.number() * scale) + 0.0) / scale;
  if (method != "common") fault("round's method must be common, ceil or floor");
  if (precision < 0) {
    const double unit = std::pow(10.0, static_cast<double>(-precision));
    const double rounded = std::nearbyint(self.number() / unit) * unit;
    return self.is_integral() ? Value(static_cast<Integer>(rounded)) : Value(rounded);
  }
  if (self.is_integral()) return self.integer();
  // Printing rounds the exact binary value, as Python does, where scaling would round twice.
  return parse_number<double>(fmt::format("{:.{}f}", self.number(), static_cast<int>(precision)))
      .value_or(self.number());
}

Value abs_filter(const Value& self, const Arguments& /*arguments*/) {
  if (!self.is_integral()) return std::abs(self.number());
  return self.integer() < 0 ? -self.integer() : self.integer();
}

Value length_filter(const Value& self, const Arguments& /*arguments*/) { return self.length(); }

Value default_filter(const Value& self, const Arguments& arguments) {
  const auto bound = arguments.bind({{"default_value", Value::text("")}, {"boolean", false}});
  return self.is(Type::undefined) || (bound[1].truthy() && !self.truthy()) ? bound[0] : self;
}

Value attr_filter(const Value& self, const Arguments& arguments) {
  const Value name = arguments.bind({{"name"}})[0];
  const bool is_item = self.is(Type::dict) && find_method(self, name.view()) == nullptr;
  return is_item ? Value::undefined(name) : get_attribute(self, name);
}

constexpr NamedBuiltin kValueFilters[] = {
    {"length", length_filter}, {"count", length_filter}, {"default", default_filter},
    {"d", default_filter},     {"int", int_filter},      {"float", float_filter},
    {"round", round_filter},   {"abs", abs_filter},      {"attr", attr_filter},
};

}  // namespace

Builtin find_value_filter(std::string_view name) { return look_up(kValueFilters, name); }

}  // namespace tandem::jinja
