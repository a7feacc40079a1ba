#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace tandem::jinja {

// Every string, and every key, is marked as the request's. Invalid UTF-8 and nesting beyond
// kMaxValueDepth are RequestErrors.
Value from_request(const nlohmann::ordered_json& json);

struct JsonLimits {
  size_t depth = kMaxValueDepth;
  size_t object_keys = SIZE_MAX;  // In any one object.
  size_t values = SIZE_MAX;
  size_t large_values = SIZE_MAX;  // Strings, keys, lists and objects, which each allocate.
};

// The same, from JSON text, in linear time. The counts of values are limits on all that one reader
// reads, so JSON within the strings of JSON cannot multiply them.
class JsonReader {
 public:
  // `what` names the text in errors.
  explicit JsonReader(std::string_view what, JsonLimits limits = {})
      : what_(what), limits_(limits) {}

  // Empty if the text is not JSON. Invalid UTF-8 and a passed limit are RequestErrors.
  [[nodiscard]] std::optional<Value> read(std::string_view json);

  // For what a model wrote, which may loop: a text that nests too deeply is no JSON either.
  [[nodiscard]] std::optional<Value> read_generated(std::string_view json);

  // Why the last text was not JSON, fit to print.
  [[nodiscard]] const std::string& syntax_error() const { return syntax_error_; }

 private:
  class Builder;

  std::string what_;
  JsonLimits limits_;
  size_t values_ = 0;
  size_t large_values_ = 0;
  bool is_too_deep_ = false;
  std::string syntax_error_;
};

// The same, from the text of a JSON object. `what` names the text in errors.
Value parse_variables(std::string_view json, std::string_view what);

}  // namespace tandem::jinja
