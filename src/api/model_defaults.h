#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/served_model.h"
#include "engine/sampling/sampling.h"

namespace tandem::api {

// These defaults apply to a request that leaves settings out. Other servers report fewer of them
// than tandem does.
struct ModelDefaults {
  static ModelDefaults of(const ServedModel& model);

  std::string name;
  std::optional<int64_t> context_length;
  std::optional<int64_t> max_tokens;
  SamplingRequest sampling;
};

}  // namespace tandem::api
