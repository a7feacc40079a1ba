#pragma once

#include <optional>
#include <string>

#include "api/field.h"

namespace tandem::api {

// What a model's entry in /v1/models tells of a request that leaves settings out. Other servers
// tell less than tandem does.
struct ModelDefaults {
  explicit ModelDefaults(std::string_view entry_json);

  [[nodiscard]] double setting(std::string_view key, double otherwise) const;

  std::string name;
  std::optional<int64_t> context_length;
  std::optional<int64_t> max_tokens;
  jinja::Value sampling;  // A dict, or undefined.
};

}  // namespace tandem::api
