#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/token.h"
#include "serving/errors.h"
#include "serving/notices.h"
#include "text/jinja/json_input.h"

// Reads a request's JSON. It is held as template values, so that messages and their tools reach the
// chat template without a conversion, and marked as the request's.
namespace tandem::api {

using serving::FieldError;
using serving::NotFound;
using serving::report_ignored;
using serving::ResumeConflict;
using serving::UnknownModel;

// A place in the JSON. Getters return nothing where it is absent or null, and throw a FieldError
// for a value of another type. Views of strings last as long as the body's values do.
class Field {
 public:
  static constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

  Field(jinja::Value value, std::string path) : value_(std::move(value)), path_(std::move(path)) {}

  [[nodiscard]] const jinja::Value& value() const { return value_; }
  // An example is "messages[2].content".
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool is_set() const;
  [[nodiscard]] bool is_string() const { return value_.is(jinja::Value::Type::string); }
  [[nodiscard]] bool is_list() const { return value_.is(jinja::Value::Type::list); }
  [[nodiscard]] const Field& required() const;

  [[nodiscard]] std::optional<bool> boolean() const;
  [[nodiscard]] std::optional<double> number() const;
  // A number such as 8.0 counts as an integer. With no upper bound, a number beyond 64 bits reads
  // as kUnbounded.
  [[nodiscard]] std::optional<int64_t> integer(int64_t lowest, int64_t highest = kUnbounded) const;
  [[nodiscard]] std::optional<std::string_view> string() const;
  [[nodiscard]] std::optional<std::string_view> one_of(
      std::initializer_list<std::string_view> choices) const;
  [[nodiscard]] std::vector<Field> items(size_t most = SIZE_MAX) const;
  [[nodiscard]] std::vector<TokenId> token_ids(size_t most = SIZE_MAX) const;

  // Throws "'PATH' is VALUE, but must be `expected`."
  [[noreturn]] void expect(std::string_view expected) const;
  // Throws "'PATH' `fault`".
  [[noreturn]] void reject(std::string_view fault) const;
  // Throws "'PATH' is not supported. `cure`".
  [[noreturn]] void refuse(std::string_view cure) const;

 private:
  [[nodiscard]] const std::vector<jinja::Value>& list(size_t most) const;
  [[nodiscard]] Field item(size_t index) const;

  jinja::Value value_;
  std::string path_;
};

// A JSON object that remembers which keys were read, so that no field is ignored silently.
class Fields {
 public:
  // A field that is not set has no keys.
  explicit Fields(Field object);

  // Parses a request's body. Anything that `reader` parses later counts towards the same limits.
  static Fields parse(std::string_view body, jinja::JsonReader& reader);
  static jinja::JsonReader body_reader();

  // `key` must outlive this.
  Field operator[](std::string_view key);

  struct Member {
    std::string_view key;
    Field field;
  };
  // Returns the members that are set and have not been read.
  [[nodiscard]] std::vector<Member> unread() const;

  // Reports the unread members as ignored, except for the `harmless` ones.
  void report_unread(std::initializer_list<std::string_view> harmless = {}) const;

 private:
  [[nodiscard]] Field member(std::string_view key, const jinja::Value& value) const;

  Field object_;
  std::vector<std::string_view> read_;
};

void report_ignored(const Field& field);

// Returns whichever of the fields is set. They mean the same, so two that differ are a FieldError.
Field either(const Field& own, const Field& other);

}  // namespace tandem::api
