#pragma once

// What the readers of config.json share.

#include "formats/architectures.h"
#include "formats/settings.h"

namespace tandem::config_json {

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

// For a setting with a default that no tensor's shape would contradict, and no meaning for null.
inline void refuse_null(const JsonValue& value) {
  if (!value.absent() && !value.is_set()) value.expect("a value, or left out");
}

// Both need the sizes that all models have.
void read_rope(const JsonValue& json, const ModelType& type, ModelConfig& config);
void read_layers(const JsonValue& json, const ModelType& type, ModelSettings& settings);

// Last, for a model that gives vectors or scores.
void read_encoder(const JsonValue& json, const ModelType& type, const OtherFiles& files,
                  ModelSettings& settings);

std::vector<int> read_windows(const JsonValue& json, const ModelType& type,
                              const ModelConfig& config);

}  // namespace tandem::config_json
