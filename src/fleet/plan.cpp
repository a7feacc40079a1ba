#include "fleet/plan.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/byte_size.h"
#include "base/error.h"
#include "fleet/table.h"

namespace tandem::fleet {
namespace {

std::string describe(const Resources& amount) {
  return fmt::format("{} core{}, {} GPU{} and {} of memory", amount.cores,
                     amount.cores == 1 ? "" : "s", amount.gpus, amount.gpus == 1 ? "" : "s",
                     format_bytes(amount.memory));
}

void write_workers(const Plan& plan, bool on_demand, JsonWriter& json) {
  json.begin_list();
  for (const PlannedWorker& worker : plan.workers) {
    if (worker.on_demand != on_demand) continue;
    write_identity(worker, json.begin_object());
    json.end_object();
  }
  json.end_list();
}

}  // namespace

std::string PlannedWorker::name() const {
  return fmt::format("{}/{}/{}/{}{}", kind.model, mode_name(kind.mode), role_name(kind.role),
                     kind.tp > 1 ? fmt::format("tp{}/", kind.tp) : "", index);
}

Resources needs_of(const Profile& profile, const Fleet& fleet) {
  Resources total;
  for (const Need& need : profile.needs) {
    const Resources each = fleet.model(need.kind).per_worker();
    total.gpus += need.count * each.gpus;
    total.cores += need.count * each.cores;
    total.memory += need.count * each.memory;
  }
  return total;
}

Plan make_plan(const Fleet& fleet) {
  std::vector<WorkerKind> kinds;
  std::map<WorkerKind, int> most;
  std::map<std::string, Role> first_roles;
  Plan plan{{}, fleet.profiles.front().name, {}};
  int peak_workers = 0;
  for (const Profile& profile : fleet.profiles) {
    int workers = 0;
    for (const auto& [kind, count, line] : profile.needs) {
      workers += count;
      if (!most.contains(kind)) kinds.push_back(kind);
      most[kind] = std::max(most[kind], count);
      first_roles.try_emplace(kind.model, kind.role);
    }
    const Resources needs = needs_of(profile, fleet);
    if (std::tie(needs, workers) > std::tie(plan.peak, peak_workers)) {
      plan.peak_profile = profile.name;
      plan.peak = needs;
      peak_workers = workers;
    }
  }
  for (const WorkerKind& kind : kinds) {
    const bool on_demand = kind.role == Role::regular && first_roles[kind.model] != Role::regular;
    for (int index = 0; index < most[kind]; ++index)
      plan.workers.push_back({kind, index, on_demand});
  }
  return plan;
}

void check_resources(const Fleet& fleet, const Resources& machine) {
  const Profile* worst = nullptr;
  Resources worst_excess;
  for (const Profile& profile : fleet.profiles) {
    const Resources needs = needs_of(profile, fleet);
    const Resources excess{std::max(needs.gpus, machine.gpus) - machine.gpus,
                           std::max(needs.cores, machine.cores) - machine.cores,
                           std::max(needs.memory, machine.memory) - machine.memory};
    if (excess <= worst_excess) continue;
    worst = &profile;
    worst_excess = excess;
  }
  if (worst == nullptr) return;
  fail(
      "the profile '{}' needs {}, and this machine has {}. Give it fewer or smaller workers, use a "
      "larger machine or --emit kubernetes, or pass --skip-resource-check (or set "
      "TANDEM_SKIP_RESOURCE_CHECK=1).",
      worst->name, describe(needs_of(*worst, fleet)), describe(machine));
}

void write_identity(const PlannedWorker& worker, JsonWriter& json) {
  json.key("model").string(worker.kind.model).key("mode").string(mode_name(worker.kind.mode));
  json.key("role").string(role_name(worker.kind.role)).key("index").integer(worker.index);
  if (worker.kind.tp > 1) json.key("tp").integer(worker.kind.tp);
}

std::string describe_plan(const Plan& plan) {
  Table table{{"MODEL", "MODE", "ROLE", "TP", "INDEX", "STARTS"}};
  for (const auto& [kind, index, on_demand] : plan.workers) {
    table.push_back({kind.model, std::string(mode_name(kind.mode)),
                     std::string(role_name(kind.role)), std::to_string(kind.tp),
                     std::to_string(index), on_demand ? "on demand" : "first"});
  }
  return fmt::format("{}The largest profile is '{}', with {}.\n", lay_out(table), plan.peak_profile,
                     describe(plan.peak));
}

std::string plan_json(const Plan& plan, std::string_view url) {
  JsonWriter json;
  write_workers(plan, false, json.begin_object().key("workers"));
  write_workers(plan, true, json.key("on_demand"));
  json.key("peak").begin_object().key("profile").string(plan.peak_profile);
  json.key("cores").integer(plan.peak.cores).key("gpus").integer(plan.peak.gpus);
  json.key("memory_bytes").integer(static_cast<int64_t>(plan.peak.memory)).end_object();
  if (!url.empty()) json.key("url").string(url);
  return json.end_object().take();
}

}  // namespace tandem::fleet
