#include "api/field.h"

#include <algorithm>
#include <cmath>

#include "api/limits.h"
#include "serving/notices.h"

namespace tandem::api {
namespace {

using jinja::Value;
using Type = Value::Type;

constexpr size_t kShownBytes = 48;
constexpr int64_t kHighestToken = std::numeric_limits<TokenId>::max();

std::string describe(const Value& value) {
  if (value.is(Type::string)) return fmt::format("\"{}\"", printable(value.view(), kShownBytes));
  if (value.is(Type::boolean)) return value.truthy() ? "true" : "false";
  if (value.is_number()) return fmt::format("{}", value.number());
  if (value.is(Type::list)) return value.truthy() ? "a list" : "an empty list";
  return value.is(Type::dict) ? "an object" : "null";
}

// A number beyond 64 bits need not be exact, but must stay beyond them.
std::optional<jinja::Integer> whole_number(const Value& value) {
  if (value.is(Type::integer)) return value.integer();
  if (!value.is(Type::real) || std::trunc(value.number()) != value.number()) return std::nullopt;
  return static_cast<jinja::Integer>(std::clamp(value.number(), -1e30, 1e30));
}

}  // namespace

bool Field::is_set() const { return !value_.is(Type::undefined) && !value_.is(Type::none); }

const Field& Field::required() const {
  if (is_set()) return *this;
  throw FieldError(fmt::format("'{}' is missing. Add it.", path_), path_,
                   "missing_required_parameter");
}

std::optional<bool> Field::boolean() const {
  if (!is_set()) return std::nullopt;
  if (!value_.is(Type::boolean)) expect("true or false");
  return value_.truthy();
}

std::optional<double> Field::number() const {
  if (!is_set()) return std::nullopt;
  if (!value_.is(Type::integer) && !value_.is(Type::real)) expect("a number");
  return value_.number();
}

std::optional<int64_t> Field::integer(int64_t lowest, int64_t highest) const {
  if (!is_set()) return std::nullopt;
  const std::optional<jinja::Integer> number = whole_number(value_);
  if (number && *number >= lowest && (*number <= highest || highest == kUnbounded)) {
    return static_cast<int64_t>(std::min<jinja::Integer>(*number, highest));
  }
  if (highest == kUnbounded) expect(fmt::format("an integer of at least {}", lowest));
  expect(fmt::format("an integer from {} to {}", lowest, highest));
}

std::optional<std::string_view> Field::string() const {
  if (!is_set()) return std::nullopt;
  if (!is_string()) expect("a string");
  return value_.view();
}

std::optional<std::string_view> Field::one_of(
    std::initializer_list<std::string_view> choices) const {
  if (!is_set()) return std::nullopt;
  if (is_string() && std::ranges::count(choices, value_.view()) != 0) return value_.view();
  std::string listed;
  for (const std::string_view choice : choices) {
    listed += fmt::format("{}\"{}\"", listed.empty() ? "one of " : ", ", choice);
  }
  expect(listed);
}

std::vector<Field> Field::items(size_t most) const {
  std::vector<Field> fields;
  const size_t count = is_set() ? list(most).size() : 0;
  fields.reserve(count);
  for (size_t i = 0; i < count; ++i) fields.push_back(item(i));
  return fields;
}

std::vector<TokenId> Field::token_ids(size_t most) const {
  std::vector<TokenId> ids;
  if (!is_set()) return ids;
  for (const Value& value : list(most)) {
    const std::optional<jinja::Integer> id = whole_number(value);
    if (!id || *id < 0 || *id > kHighestToken) item(ids.size()).expect("a token id");
    ids.push_back(static_cast<TokenId>(*id));
  }
  return ids;
}

void Field::expect(std::string_view expected) const {
  reject(fmt::format("is {}, but must be {}.", describe(value_), expected));
}

void Field::reject(std::string_view fault) const {
  throw FieldError(fmt::format("'{}' {}", path_, fault), path_);
}

void Field::refuse(std::string_view cure) const {
  throw FieldError(fmt::format("'{}' is not supported. {}", path_, cure), path_,
                   "unsupported_parameter");
}

const std::vector<Value>& Field::list(size_t most) const {
  if (!is_list()) expect("a list");
  const std::vector<Value>& values = value_.items();
  if (values.size() > most) {
    reject(fmt::format("has {} items, and the limit is {}. Send fewer.", values.size(), most));
  }
  return values;
}

Field Field::item(size_t index) const {
  return {value_.items()[index], fmt::format("{}[{}]", path_, index)};
}

Fields::Fields(Field object) : object_(std::move(object)) {
  if (object_.is_set() && !object_.value().is(Type::dict)) object_.expect("an object");
}

jinja::JsonReader Fields::body_reader() { return jinja::JsonReader("The body", limits::kJson); }

Fields Fields::parse(std::string_view body, jinja::JsonReader& reader) {
  std::optional<Value> value = reader.read(body);
  if (value && value->is(Type::dict)) return Fields({std::move(*value), ""});
  const std::string fault =
      value ? describe(*value) : fmt::format("not valid JSON: {}", reader.syntax_error());
  throw FieldError(fmt::format("The body is {}. Send one JSON object.", fault), "", "invalid_json");
}

Field Fields::operator[](std::string_view key) {
  read_.push_back(key);
  const Value* value = object_.is_set() ? object_.value().dict().find(key) : nullptr;
  return member(key, value != nullptr ? *value : Value());
}

std::vector<Fields::Member> Fields::unread() const {
  std::vector<Member> members;
  if (!object_.is_set()) return members;
  for (const auto& [key, value] : object_.value().dict().entries()) {
    if (value.is(Type::none) || std::ranges::count(read_, key.view()) != 0) continue;
    members.push_back({key.view(), member(key.view(), value)});
  }
  return members;
}

void Fields::report_unread(std::initializer_list<std::string_view> harmless) const {
  for (const Member& member : unread()) {
    if (std::ranges::count(harmless, member.key) == 0) report_ignored(member.field);
  }
}

Field Fields::member(std::string_view key, const Value& value) const {
  const std::string& parent = object_.path();
  return {value, (parent.empty() ? parent : parent + '.') + printable(key, kShownBytes)};
}

void report_ignored(const Field& field) {
  // The indices are dropped, so that a field that every message has is reported once.
  std::string path;
  bool is_index = false;
  for (const char byte : field.path()) {
    is_index = is_index && byte != ']';
    if (!is_index) path += byte;
    is_index = is_index || byte == '[';
  }
  report_ignored(fmt::format("the field '{}'", path));
}

Field either(const Field& own, const Field& other) {
  if (own.is_set() && other.is_set() && !equal(own.value(), other.value())) {
    other.reject(fmt::format("cannot go with '{}'. Send one.", own.path()));
  }
  return own.is_set() || !other.is_set() ? own : other;
}

}  // namespace tandem::api
