#pragma once

#include <span>

#include "json/value.h"
#include "models/builder/bounds.h"

// Reads the values of a model's JSON files. A bad value is an Error that names its file and key.
namespace tandem {

inline std::optional<double> number_in(const JsonValue& value, Bounds bounds) {
  const std::optional<double> number = value.number();
  if (number && !bounds.hold(*number)) value.expect(bounds.text());
  return number;
}

inline std::optional<int> integer_in(const JsonValue& value, Bounds bounds) {
  if (!value.integer()) return std::nullopt;
  return static_cast<int>(*number_in(value, bounds));
}

inline JsonValue first_set(const JsonValue& first, const JsonValue& second) {
  return first.is_set() || !second.is_set() ? first : second;
}

// Refuses null for a setting whose default no tensor's shape would contradict.
inline void refuse_null(const JsonValue& value) {
  if (!value.absent() && !value.is_set()) value.expect("a value, or left out");
}

// A setting that we do not implement, and the JSON value at which it has no effect.
struct Unsupported {
  std::string_view key;
  std::string_view neutral = "null";
};

inline void refuse_any(const JsonValue& object, std::span<const Unsupported> settings,
                       std::string_view cure) {
  for (const auto& [key, neutral] : settings) {
    if (!object[key].is_unset_or(neutral)) object[key].refuse(cure);
  }
}

// Joins names as "a, b or c".
inline std::string one_of(std::span<const std::string_view> names) {
  std::string text;
  for (const std::string_view& name : names) {
    if (!text.empty()) text += &name == &names.back() ? " or " : ", ";
    text += name;
  }
  return text;
}

}  // namespace tandem
