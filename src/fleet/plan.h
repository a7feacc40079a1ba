#pragma once

#include <string>
#include <vector>

#include "fleet/fleet.h"
#include "json/writer.h"

// The smallest pool that serves every profile. Nothing here looks at the machine.
namespace tandem::fleet {

struct PlannedWorker {
  WorkerKind kind;
  int index = 0;           // Its index among workers of its kind. A profile uses the lowest ones.
  bool on_demand = false;  // It starts only when a profile needs it.

  // For example, "chat/http/regular/0", or "chat/http/regular/tp2/0" with two ranks.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool serves(const Profile& profile) const { return index < profile.count_of(kind); }
};

struct Plan {
  std::vector<PlannedWorker> workers;  // They are ordered by the first mention of their kind.
  std::string peak_profile;            // The profile with the most GPUs, then cores, then memory.
  Resources peak;
};

Plan make_plan(const Fleet& fleet);

Resources needs_of(const Profile& profile, const Fleet& fleet);

// Throws if any profile exceeds `machine`, and names the one that exceeds it most.
void check_resources(const Fleet& fleet, const Resources& machine);

// Writes the worker's model, mode, role, index and any `tp` above 1, as members of an open JSON
// object.
void write_identity(const PlannedWorker& worker, JsonWriter& json);

std::string describe_plan(const Plan& plan);
// Returns the plan as JSON, with the `url` of its gateway if that is running.
std::string plan_json(const Plan& plan, std::string_view url = "");

}  // namespace tandem::fleet
