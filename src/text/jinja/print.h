#pragma once

#include <optional>
#include <string>

#include "text/jinja/value.h"

// Converts values to text. Within a list or a dict, strings keep their origins. The punctuation
// around them counts as the request's, because the request decides the shape.
namespace tandem::jinja {

// Python's str() and repr().
Value to_string(const Value& value);
Value to_repr(const Value& value);

// The parameters of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};
Value to_json(const Value& value, const JsonStyle& style);

}  // namespace tandem::jinja
