#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/token.h"

namespace tandem {

// Writes JSON on one line, without building a tree. The caller opens and closes in pairs.
class JsonWriter {
 public:
  JsonWriter& begin_object() { return open('{'); }
  JsonWriter& end_object() { return close('}'); }
  JsonWriter& begin_list() { return open('['); }
  JsonWriter& end_list() { return close(']'); }

  JsonWriter& key(std::string_view name);
  JsonWriter& string(std::string_view bytes);  // Invalid UTF-8 becomes U+FFFD.
  JsonWriter& integer(int64_t value);
  JsonWriter& number(double value);  // It must be finite, and reads back exactly.
  JsonWriter& boolean(bool value) { return raw(value ? "true" : "false"); }
  JsonWriter& null() { return raw("null"); }
  JsonWriter& raw(std::string_view json);  // `json` must be one valid value.
  JsonWriter& token_ids(std::span<const TokenId> ids);

  // Writes a tree of any type that has a write_json() in its namespace.
  JsonWriter& value(const auto& tree) {
    write_json(*this, tree);
    return *this;
  }

  [[nodiscard]] std::string take() { return std::move(text_); }

 private:
  JsonWriter& open(char bracket);
  JsonWriter& close(char bracket);
  void begin_value();

  std::string text_;
  bool after_value_ = false;
};

}  // namespace tandem
