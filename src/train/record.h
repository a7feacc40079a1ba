#pragma once

#include <optional>
#include <string>

#include "json/value.h"

namespace tandem::train {

// Where one step's time went, on this rank.
struct Profile {
  double fetch_ms = 0;
  double fwd_ms = 0;
  double bwd_ms = 0;  // This includes summing over the ranks, and clipping.
  double opt_ms = 0;
  int64_t tokens = 0;  // This excludes padding.

  [[nodiscard]] double step_ms() const { return fetch_ms + fwd_ms + bwd_ms + opt_ms; }
  [[nodiscard]] double tokens_per_s() const {
    return 1000 * static_cast<double>(tokens) / step_ms();
  }
};

// A line of the trainer's log. It describes a step if it has a profile, and otherwise a validation.
struct Record {
  int64_t step = 0;  // The number of steps done.
  double loss = 0;
  double first_share = 0;  // The share of first draft tokens that are right.
  double acceptance_length = 0;
  double learning_rate = 0;
  double gradient_norm = 0;
  std::optional<Profile> profile;

  [[nodiscard]] std::string to_json() const;
  static Record from_json(const JsonValue& json);
};

}  // namespace tandem::train
