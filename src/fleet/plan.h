#pragma once

#include <string>
#include <vector>

#include "fleet/fleet.h"
#include "json/writer.h"

// The smallest pool that serves every profile. Nothing here looks at the machine.
namespace tandem::fleet {

struct PlannedWorker {
  WorkerKind kind;
  int index = 0;           // Among those of its kind. A profile uses the lowest.
  bool on_demand = false;  // It starts only when a profile needs it.

  [[nodiscard]] std::string name() const;  // "chat/http/regular/0"
  [[nodiscard]] bool serves(const Profile& profile) const { return index < profile.count_of(kind); }
};

struct Plan {
  std::vector<PlannedWorker> workers;  // By the first mention of their kind.
  std::string peak_profile;            // The one with the most GPUs, then cores, then memory.
  Resources peak;
};

Plan make_plan(const Fleet& fleet);

Resources needs_of(const Profile& profile, const Fleet& fleet);

// Fails with the profile that most exceeds `machine`, if any does.
void check_resources(const Fleet& fleet, const Resources& machine);

// Its model, mode, role and index, as members of an open object.
void write_identity(const PlannedWorker& worker, JsonWriter& json);

std::string describe_plan(const Plan& plan);
// With the `url` of its gateway, if it runs.
std::string plan_json(const Plan& plan, std::string_view url = "");

}  // namespace tandem::fleet
