#include "formats/gguf.h"

#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "formats/gguf_header.h"

namespace tandem {

GgufMetadata::GgufMetadata(std::string file_name, Values values)
    : file_name_(std::move(file_name)), values_(std::move(values)) {}

GgufMetadata GgufMetadata::read(const std::filesystem::path& path) {
  // Only the first part of a split file has the model's keys.
  const MappedFile file(gguf_part_names(path.string()).front());
  return *parse_gguf_metadata(file.bytes(), file.path().string(), file.bytes().size());
}

template <class T>
const T* GgufMetadata::find(std::string_view key, std::string_view expected) const {
  const auto entry = values_.find(key);
  if (entry == values_.end()) return nullptr;
  if (const T* value = std::get_if<T>(&entry->second)) return value;
  fail("{}: the key '{}' should hold {}. Convert the model again.", file_name_, printable(key),
       expected);
}

bool GgufMetadata::has(std::string_view key) const { return values_.contains(key); }

std::optional<bool> GgufMetadata::boolean(std::string_view key) const {
  const auto* value = find<bool>(key, "true or false");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<int64_t> GgufMetadata::integer(std::string_view key) const {
  const auto* value = find<int64_t>(key, "an integer");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<double> GgufMetadata::number(std::string_view key) const {
  const auto entry = values_.find(key);
  if (entry == values_.end()) return std::nullopt;
  if (const auto* whole = std::get_if<int64_t>(&entry->second)) return static_cast<double>(*whole);
  return *find<double>(key, "a number");
}

std::optional<std::string> GgufMetadata::string(std::string_view key) const {
  const auto* value = find<std::string>(key, "a string");
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

const std::vector<int64_t>* GgufMetadata::integers(std::string_view key) const {
  return find<std::vector<int64_t>>(key, "an array of integers");
}

const std::vector<double>* GgufMetadata::numbers(std::string_view key) const {
  return find<std::vector<double>>(key, "an array of floats");
}

const std::vector<std::string>* GgufMetadata::strings(std::string_view key) const {
  return find<std::vector<std::string>>(key, "an array of strings");
}

}  // namespace tandem
