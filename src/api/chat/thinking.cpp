#include "api/chat/thinking.h"

#include <utility>

namespace tandem::api {

void Thinking::read_switch(const Field& field) {
  if (!field.is_set()) return;
  enabled = field.boolean();
  enabled_field = field.path();
}

void Thinking::read_effort(const Field& field) {
  if (!field.is_set()) return;
  effort = field.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  effort_field = field.path();
}

void Thinking::read_budget(const Field& field) {
  if (!field.is_set()) return;
  budget = field.integer(0);
  budget_field = field.path();
}

std::optional<int64_t> Thinking::most_tokens() const {
  if (budget) return budget;
  for (const auto& [name, tokens] :
       {std::pair{"minimal", 128}, {"low", 1024}, {"medium", 4096}, {"high", 16384}}) {
    if (effort == name) return tokens;
  }
  return std::nullopt;
}

}  // namespace tandem::api
