#include "text/jinja/format.h"

#include <cmath>

#include "text/jinja/print.h"
#include "text/jinja/string_ops.h"

namespace tandem::jinja {
namespace {

using Type = Value::Type;

constexpr int kMaxNumber = 1000;  // This limits a width, a precision and an argument's index.

struct Field {
  char align = 0;  // '<', '>' or '^'. Numbers go to the right by default.
  char fill = ' ';
  bool plus = false;
  bool zeros = false;
  int width = 0;
  int precision = -1;
  char type = 's';
};

bool take(std::string_view& text, char character) {
  if (!text.starts_with(character)) return false;
  text.remove_prefix(1);
  return true;
}

int take_number(std::string_view& text) {
  int number = 0;
  for (; !text.empty() && text.front() >= '0' && text.front() <= '9'; text.remove_prefix(1)) {
    number = number * 10 + (text.front() - '0');
    if (number > kMaxNumber) fault("a number in a format is above the limit of {}", kMaxNumber);
  }
  return number;
}

void take_sizes(std::string_view& text, Field& field) {
  field.plus = take(text, '+') || field.plus;
  field.zeros = take(text, '0') || field.zeros;
  field.width = take_number(text);
  if (take(text, '.')) field.precision = take_number(text);
}

Value number_text(const Value& value, const Field& field) {
  std::string spec = field.plus ? "{:+" : "{:";
  if (field.zeros && field.align != '<' && field.width > 0) spec += fmt::format("0{}", field.width);
  if (std::string_view("feEgG").find(field.type) != std::string_view::npos) {
    spec += fmt::format(".{}{}}}", field.precision < 0 ? 6 : field.precision, field.type);
    return Value::text(fmt::format(fmt::runtime(spec), value.number()));
  }
  if (std::string_view("dxXo").find(field.type) == std::string_view::npos || field.precision >= 0) {
    fault("this use of the format type '{}' is not supported", printable({&field.type, 1}));
  }
  const bool truncates = value.is(Type::real) && std::abs(value.number()) < 1e38;
  return Value::text(
      fmt::format(fmt::runtime(spec + field.type + '}'),
                  truncates ? static_cast<Integer>(value.number()) : value.integer()));
}

void write_field(TextBuilder& out, const Value& value, const Field& field) {
  Value text;
  if (field.type == 's' || field.type == 'r') {
    text = field.type == 's' ? to_string(value) : to_repr(value);
    if (static_cast<size_t>(field.precision) < text.length()) {
      text = substring(text, 0, byte_offset(text, field.precision));
    }
  } else {
    text = number_text(value, field);
  }
  const int64_t missing = field.width - static_cast<int64_t>(text.length());
  const char align = field.align != 0 ? field.align : value.is_number() ? '>' : '<';
  const int64_t left = align == '<' ? 0 : align == '^' ? missing / 2 : missing;
  // The pattern may come from the request, and then so does the fill character.
  const Origin origin = field.fill == ' ' ? Origin::trusted : Origin::request;
  out.repeat({&field.fill, 1}, left, origin);
  out.append(text.string());
  out.repeat({&field.fill, 1}, missing - left, origin);
}

// [[fill]align][+][0][width][.precision][type]
Field parse_brace_field(std::string_view spec, const Value& value) {
  const auto is_align = [&](size_t at) {
    return at < spec.size() && (spec[at] == '<' || spec[at] == '>' || spec[at] == '^');
  };
  const std::string_view whole = spec;
  Field field;
  if (is_align(1)) {
    field.fill = spec.front();
    spec.remove_prefix(1);
  }
  if (is_align(0)) {
    field.align = spec.front();
    spec.remove_prefix(1);
  }
  take_sizes(spec, field);
  if (spec.size() == 1) {
    field.type = spec.front();
  } else if (spec.empty() && value.is(Type::integer)) {
    field.type = 'd';
  } else if (!spec.empty() || field.plus || field.zeros ||
             (value.is(Type::real) && field.precision >= 0)) {
    fault("the format '{}' is not supported", printable(whole));
  }
  return field;
}

const Value& brace_argument(std::string_view name, const Arguments& arguments, size_t& next) {
  std::string_view rest = name;
  const size_t index = name.empty() ? next++ : take_number(rest);
  if (rest.empty() && index < arguments.positional.size()) return arguments.positional[index];
  const Value* value = arguments.keywords.find(name);
  if (value == nullptr) fault("the format has no argument for '{{{}}}'", printable(name));
  return *value;
}

}  // namespace

Value percent_format(const Value& pattern, const Value& values) {
  const bool is_tuple = values.is(Type::list) && values.sequence() == Value::Sequence::tuple;
  const Value tuple = is_tuple ? values : Value(std::vector{values});
  const std::string_view bytes = pattern.view();
  TextBuilder out;
  size_t used = 0;
  size_t done = 0;
  for (size_t at = 0; (at = bytes.find('%', done)) != std::string_view::npos;) {
    out.append(pattern.string(), done, at);
    std::string_view rest = bytes.substr(at + 1);
    if (take(rest, '%')) {
      out.append(pattern.string(), at, at + 1);
      done = at + 2;
      continue;
    }
    const Value* value = nullptr;
    if (const size_t close = rest.starts_with('(') ? rest.find(')') : 0;
        close != 0 && close != std::string_view::npos) {
      value = values.dict().find(rest.substr(1, close - 1));
      rest.remove_prefix(close + 1);
    } else if (used < tuple.items().size()) {
      value = &tuple.items()[used++];
    }
    Field field;
    field.align = take(rest, '-') ? '<' : '>';
    take_sizes(rest, field);
    if (value == nullptr || rest.empty()) fault("a % format is unfinished or lacks an argument");
    field.type = rest.front() == 'i' ? 'd' : rest.front();
    write_field(out, *value, field);
    done = bytes.size() - rest.size() + 1;
  }
  if (used < tuple.items().size() && (is_tuple || values.is_number() || values.is(Type::string))) {
    fault("a % format has too many arguments");
  }
  out.append(pattern.string(), done, bytes.size());
  return out.finish();
}

Value brace_format(const Value& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.view();
  Sandbox::spend_on_characters(bytes.size());
  TextBuilder out;
  size_t next = 0;
  size_t done = 0;
  for (size_t at = 0; (at = bytes.find_first_of("{}", done)) != std::string_view::npos;) {
    if (at + 1 < bytes.size() && bytes[at + 1] == bytes[at]) {
      out.append(pattern.string(), done, at + 1);
      done = at + 2;
      continue;
    }
    out.append(pattern.string(), done, at);
    const size_t close = bytes.find('}', at);
    if (close == at || close == std::string_view::npos) fault("a format has an unmatched brace");
    std::string_view name = bytes.substr(at + 1, close - at - 1);
    const size_t colon = name.find(':');
    const std::string_view spec = colon == std::string_view::npos ? "" : name.substr(colon + 1);
    name = name.substr(0, colon);
    const bool as_repr = name.ends_with("!r");
    if (as_repr || name.ends_with("!s")) name.remove_suffix(2);
    const Value& argument = brace_argument(name, arguments, next);
    const Value value = as_repr ? to_repr(argument) : argument;
    write_field(out, value, parse_brace_field(spec, value));
    done = close + 1;
  }
  out.append(pattern.string(), done, bytes.size());
  return out.finish();
}

}  // namespace tandem::jinja
