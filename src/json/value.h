#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tandem {

inline constexpr size_t kMaxJsonBytes = size_t{16} << 20;

// A place in a JSON file, which may hold nothing. Getters return nothing where the key is absent or
// null, and throw an Error that names the file and the key for a value of another type.
class JsonValue {
 public:
  // `cure` ends the message about text that is not JSON.
  static JsonValue parse(std::string_view text, std::string file_name,
                         std::string_view cure = "Correct it, or download it again.");
  static JsonValue read(const std::filesystem::path& path);

  [[nodiscard]] JsonValue operator[](std::string_view key) const;

  [[nodiscard]] const std::string& file_name() const;
  [[nodiscard]] const std::string& path() const { return path_; }  // Such as "a.b[0]".
  [[nodiscard]] bool absent() const { return value_ == nullptr; }
  [[nodiscard]] bool is_set() const;  // Neither absent nor null.
  [[nodiscard]] bool is_array() const;
  [[nodiscard]] bool is_object() const;

  // Returns true if this is unset, an empty array or object, or equal to the JSON text `literal`.
  [[nodiscard]] bool is_unset_or(std::string_view literal) const;

  [[nodiscard]] std::optional<bool> boolean() const;
  [[nodiscard]] std::optional<int64_t> integer() const;  // 8.0 counts as an integer.
  [[nodiscard]] std::optional<double> number() const;
  [[nodiscard]] std::optional<std::string> string() const;
  // Formats the value for messages: a string as it is, and anything else as JSON. A container that
  // holds another becomes "...".
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::vector<JsonValue> items() const;
  [[nodiscard]] std::vector<std::pair<std::string, JsonValue>> members() const;

  // Throws "FILE: 'KEY' is VALUE, but should be `expected`."
  [[noreturn]] void expect(std::string_view expected) const;
  // Throws "FILE: 'KEY' is VALUE, which is not supported. `cure`"
  [[noreturn]] void refuse(std::string_view cure) const;

 private:
  struct Document;

  JsonValue(std::shared_ptr<const Document> document, const nlohmann::json* value,
            std::string path);

  [[nodiscard]] std::string statement() const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace tandem
