#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tandem {

// A GGUF file's key-value pairs. Getters return nothing for an absent key, and throw an Error that
// names the file and the key for a value of another type.
class GgufMetadata {
 public:
  // Nested arrays and arrays of integers past 2^63, which no key that we read holds, are monostate.
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string,
                             std::vector<int64_t>, std::vector<double>, std::vector<std::string>>;
  using Values = std::map<std::string, Value, std::less<>>;

  GgufMetadata() = default;
  GgufMetadata(std::string file_name, Values values);

  // Reads the header alone, so a file without tensors will do.
  static GgufMetadata read(const std::filesystem::path& path);

  [[nodiscard]] const std::string& file_name() const { return file_name_; }
  [[nodiscard]] const Values& values() const { return values_; }
  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] std::optional<bool> boolean(std::string_view key) const;
  [[nodiscard]] std::optional<int64_t> integer(std::string_view key) const;
  [[nodiscard]] std::optional<double> number(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> string(std::string_view key) const;
  [[nodiscard]] const std::vector<int64_t>* integers(std::string_view key) const;
  [[nodiscard]] const std::vector<double>* numbers(std::string_view key) const;
  [[nodiscard]] const std::vector<std::string>* strings(std::string_view key) const;

 private:
  template <class T>
  const T* find(std::string_view key, std::string_view expected) const;

  std::string file_name_;
  Values values_;
};

}  // namespace tandem
