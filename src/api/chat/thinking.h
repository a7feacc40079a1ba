#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/field.h"

namespace tandem::api {

// A request's settings for reasoning. Protocols and servers spell these in several ways, so each
// keeps the name of the field that it came from.
struct Thinking {
  // Each of these takes a field's value if it is set, so the last field that is read wins.
  void read_switch(const Field& field);
  void read_effort(const Field& field);
  void read_budget(const Field& field);

  // An effort overrules the switch. The result is empty if the request leaves it to the model.
  [[nodiscard]] std::optional<bool> is_on() const { return effort ? effort != "none" : enabled; }
  // Returns the most tokens to reason for: the budget, or else what the effort stands for.
  [[nodiscard]] std::optional<int64_t> most_tokens() const;

  std::optional<bool> enabled;
  std::optional<std::string> effort;
  std::optional<int64_t> budget;
  // The switch is "enabled" or "disabled" under this name, and a boolean under any other.
  static constexpr std::string_view kTypeField = "thinking.type";
  std::string enabled_field{kTypeField};
  std::string effort_field = "reasoning_effort";
  std::string budget_field = "thinking_token_budget";
};

}  // namespace tandem::api
