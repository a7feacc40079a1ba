#pragma once

#include <string>
#include <string_view>

namespace tandem::grammar {

// In a syntax that nests, each item of an array is an element of this name.
inline constexpr std::string_view kItemTag = "item";

// Says how a call's arguments are spelled, where they are not one JSON object.
struct ArgumentSyntax {
  std::string_view key_start = {};
  std::string_view key_end;
  std::string_view value_start = {};
  // If these are set, the first stands before a string, and the second before any other value.
  std::string_view string_start = {};
  std::string_view json_start = {};
  // If this tag is set, a string has no quotes or escapes. Otherwise every value is JSON.
  std::string_view value_end = {};
  std::string_view end;              // This follows the last argument.
  std::string_view separator = {};   // This stands between two arguments.
  std::string_view line_break = {};  // This stands between two tags.
  std::string_view padding = {};     // This stands on both sides of a value.
  // Undeclared keys match this, so that they cannot be mistaken for what follows them.
  std::string_view key_pattern = R"([^<>"\n]+)";
  // If this is set, arrays and objects are spelled in this syntax too, and not as JSON. `value_end`
  // then only opens a closing tag, in which the key and `key_end` follow.
  bool nests = false;

  [[nodiscard]] bool marks_types() const { return !string_start.empty(); }
  [[nodiscard]] bool has_bare_strings() const { return !value_end.empty(); }
  [[nodiscard]] std::string before_value() const {
    std::string text(key_end);
    if (!value_start.empty()) text.append(line_break).append(value_start);
    return text.append(padding);
  }
  [[nodiscard]] std::string after_value() const {
    return std::string(padding).append(value_end).append(line_break);
  }
};

}  // namespace tandem::grammar
