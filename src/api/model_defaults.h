#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/served_model.h"
#include "engine/sampling/sampling.h"

namespace tandem::api {

// What applies to a request that leaves settings out. Other servers tell less of it than tandem.
struct ModelDefaults {
  static ModelDefaults of(const ServedModel& model);

  std::string name;
  std::optional<int64_t> context_length;
  std::optional<int64_t> max_tokens;
  SamplingRequest sampling;
};

}  // namespace tandem::api
