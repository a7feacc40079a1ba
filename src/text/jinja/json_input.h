#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace tandem::jinja {

// Converts JSON to a value in which every string and key is marked as the request's. Invalid UTF-8
// and nesting beyond kMaxValueDepth are RequestErrors.
Value from_request(const nlohmann::ordered_json& json);

struct JsonLimits {
  size_t depth = kMaxValueDepth;
  size_t object_keys = SIZE_MAX;  // The most keys in any one object.
  size_t values = SIZE_MAX;
  size_t large_values = SIZE_MAX;  // Strings, keys, lists and objects, which each allocate.
};

// Works like from_request(), but parses JSON text, in linear time. The limits on values cover
// everything that one reader reads, so JSON nested inside strings cannot multiply them.
class JsonReader {
 public:
  // `what` names the text in errors.
  explicit JsonReader(std::string_view what, JsonLimits limits = {})
      : what_(what), limits_(limits) {}

  // Returns nothing if the text is not JSON. Invalid UTF-8 and an exceeded limit are RequestErrors.
  [[nodiscard]] std::optional<Value> read(std::string_view json);

  // Reads what a model wrote. A model may loop, so text that nests too deeply also counts as not
  // JSON.
  [[nodiscard]] std::optional<Value> read_generated(std::string_view json);

  // Returns a printable reason why the last text was not JSON.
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

// Parses the text of a JSON object as template variables. `what` names the text in errors.
Value parse_variables(std::string_view json, std::string_view what);

}  // namespace tandem::jinja
