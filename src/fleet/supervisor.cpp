#include "fleet/supervisor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/environment.h"
#include "base/log.h"
#include "base/version.h"
#include "fleet/table.h"

namespace tandem::fleet {
namespace {

using Health = gateway::Worker::Health;

constexpr std::chrono::milliseconds kBusyInterval{5};
constexpr std::chrono::milliseconds kUsualInterval{100};
constexpr std::chrono::seconds kTimeToStop{60};
constexpr std::chrono::hours kTimeToLoad{1};
// This counts from a worker's first failed health check.
constexpr std::chrono::seconds kTimeToAnswer{5};

std::string listed(const auto& items) { return fmt::to_string(fmt::join(items, ",")); }

}  // namespace

std::vector<gateway::WorkerSpec> outside_specs(const Profile& profile) {
  std::vector<gateway::WorkerSpec> specs;
  for (const auto& [url, variable] : profile.outside) {
    const std::optional<std::string> key = variable.empty() ? "" : environment(variable.c_str());
    if (!key) fail<RequestError>("{} is not set. Set it to the key of {}.", variable, url);
    specs.push_back(gateway::WorkerSpec::make(url, true, *key, Role::regular));
  }
  return specs;
}

Supervisor::Supervisor(http::EventLoop& loop, WorkerSetOptions options,
                       gateway::WorkerRegistry& pool)
    : pool_(pool),
      worker_key_(options.worker_key),
      timer_(loop, [this] { look(); }),
      workers_(loop, std::move(options), [this] { look_soon(); }),
      worker_sync_(loop, pool) {
  pool_.starting = true;
}

void Supervisor::switch_to(RevisionPtr revision, const Profile& profile, Done done) {
  if (done_ || stopping_) {
    throw http::StatusError(409, "fleet_busy",
                            "The fleet is starting a profile, or stopping. Try again shortly.", 1);
  }
  Stage next{std::move(revision), &profile, outside_specs(profile)};
  previous_ = active_;
  done_ = std::move(done);
  activate(std::move(next));
}

void Supervisor::activate(Stage stage) {
  log::info("starting the profile '{}'", stage.profile->name);
  if (stage.revision != active_.revision) workers_.adopt(stage.revision);
  active_ = std::move(stage);
  workers_.want(active());
  route();
  look_soon();
}

void Supervisor::stop(std::function<void()> stopped) {
  stopping_ = true;
  stopped_ = std::move(stopped);
  done_ = nullptr;
  previous_ = {};
  active_.outside.clear();
  for (Slot& slot : workers_.slots()) {
    slot.wanted = false;
    slot.evicted = slot.run != nullptr;
  }
  look_soon();
}

void Supervisor::look() {
  std::optional<std::string> fault = workers_.reap();
  workers_.start_wanted();
  bool served = is_served();
  // At startup there is no earlier profile to go back to, and the server may still come up.
  if (served && previous_.profile != nullptr) {
    fault = outside_fault();
    served = !fault;
  }
  if (served) {
    previous_ = {};
    for (Slot& slot : workers_.slots()) {
      slot.routed = slot.wanted;
      slot.evicted |= slot.outdated;
    }
    if (!stopping_) workers_.start_spare();
  }
  route();
  stop_evicted();
  const auto& slots = workers_.slots();
  const bool loading =
      std::ranges::any_of(slots, [](const Slot& slot) { return slot.wanted && !slot.ready(); });
  // Processes report their own changes, but the gateway has to be polled.
  timer_.set(done_ && !loading ? kBusyInterval : kUsualInterval);
  log::set_footer(served || !done_ || fault ? "" : status_table());
  if (done_ && (served || fault)) end_switch(served ? std::nullopt : fault);
  if (stopped_ &&
      std::ranges::none_of(slots, [](const Slot& slot) { return slot.run != nullptr; })) {
    std::exchange(stopped_, nullptr)();
  }
}

void Supervisor::route() {
  gateway::WorkerSync::Members members;
  pool_.promised_models.clear();
  for (Slot& slot : workers_.slots()) {
    slot.routed = slot.ready() && (slot.routed || slot.wanted);
    if (slot.routed) {
      members.push_back(
          {gateway::WorkerSpec::make(slot.run->url, false, worker_key_, slot.planned.kind.role),
           std::to_string(slot.run->process().pid())});
    }
    if (slot.wanted && slot.may_recover) promise(*slot.model);
  }
  pool_.sole_model.clear();
  const auto& needs = active().needs;
  const auto is_first = [&](const Need& need) { return need.kind.model == needs[0].kind.model; };
  if (!needs.empty() && active().outside.empty() && std::ranges::all_of(needs, is_first)) {
    pool_.sole_model = revision()->fleet.model(needs[0].kind).served_names().front();
  }
  // The previous profile's models come back if the switch fails.
  for (const Need& need : previous_.profile ? previous_.profile->needs : std::vector<Need>()) {
    promise(previous_.revision->fleet.model(need.kind));
  }
  for (const auto* specs : {&active_.outside, &previous_.outside}) {
    for (const gateway::WorkerSpec& spec : *specs) members.push_back({spec, spec.api_key});
  }
  worker_sync_.keep(members);
}

void Supervisor::promise(const ModelSpec& model) {
  const std::vector<std::string> names = model.served_names();
  for (const std::string& name : names) pool_.promised_models.emplace(name, names.front());
}

void Supervisor::stop_evicted() {
  for (Slot& slot : workers_.slots()) {
    if (!slot.running()) continue;
    if (slot.evicted && pool_.at(slot.run->url) == nullptr) slot.run->stop(kTimeToStop);
    stop_if_hung(*slot.run);
  }
}

void Supervisor::stop_if_hung(WorkerProcess& run) const {
  const gateway::Worker* worker = pool_.at(run.url);
  if (run.url.empty() && run.age() > kTimeToLoad) run.complaint = "since it loaded for an hour";
  if (worker == nullptr || worker->health() != Health::pending || worker->fault().empty()) {
    run.doubted_since.reset();
  } else if (!run.doubted_since) {
    run.doubted_since = http::Clock::now();
  } else if (http::Clock::now() - *run.doubted_since > kTimeToAnswer) {
    run.complaint = fmt::format("since it fails its health check ({})", worker->fault());
  }
  if (!run.complaint.empty() || (worker != nullptr && worker->health() == Health::unhealthy)) {
    run.process().kill();
  }
}

// Returns an error message if the profile has only external servers, and none of them answers.
std::optional<std::string> Supervisor::outside_fault() const {
  if (!active().needs.empty()) return std::nullopt;
  std::optional<std::string> fault;
  for (const gateway::WorkerSpec& spec : active_.outside) {
    const gateway::Worker* worker = pool_.at(spec.text());
    if (worker == nullptr || worker->health() == Health::ready) return std::nullopt;
    fault = fmt::format("{} does not answer ({}). Start it, or correct the entry.", spec.text(),
                        worker->fault());
  }
  return fault;
}

// An external server that is down must not stop the rest from serving.
bool Supervisor::is_served() const {
  const auto is_up = [&](const Slot& slot) {
    const gateway::Worker* worker = slot.ready() ? pool_.at(slot.run->url) : nullptr;
    return !slot.wanted ||
           (worker != nullptr && worker->health() == Health::ready && slot.version());
  };
  const auto was_asked = [&](const gateway::WorkerSpec& spec) {
    const gateway::Worker* worker = pool_.at(spec.text());
    return worker != nullptr && (worker->health() != Health::pending || !worker->fault().empty());
  };
  return std::ranges::all_of(workers_.slots(), is_up) &&
         std::ranges::all_of(active_.outside, was_asked);
}

void Supervisor::end_switch(const std::optional<std::string>& fault) {
  std::optional<std::string> message;
  if (fault) message = fmt::format("the profile '{}' cannot start: {}", active().name, *fault);
  if (!fault) {
    pool_.starting = false;
  } else if (previous_.profile != nullptr) {
    activate(std::exchange(previous_, {}));
  }
  std::exchange(done_, nullptr)(message);
}

std::string Supervisor::status_table() const {
  Table table{{"WORKER", "STATE", "SECONDS", "CPUS", "GPUS", "VERSION", "URL"}};
  for (const Slot& slot : workers_.slots()) {
    if (!slot.wanted && !slot.run) continue;
    const double age = slot.run ? std::chrono::duration<double>(slot.run->age()).count() : 0;
    table.push_back({slot.planned.name(), std::string(slot.state()), fmt::format("{:.1f}", age),
                     slot.cores.empty() ? "any" : listed(slot.cpus()),
                     slot.gpus.empty() ? "none" : listed(slot.gpus), slot.version().value_or(""),
                     slot.run ? slot.run->url : ""});
  }
  return lay_out(table);
}

std::string Supervisor::status_json() const {
  JsonWriter json;
  json.begin_object()
      .key("profile")
      .string(active().name)
      .key("ready")
      .boolean(is_served() && !outside_fault());
  json.key("version").string(version()).key("workers").begin_list();
  for (const Slot& slot : workers_.slots()) {
    write_identity(slot.planned, json.begin_object());
    json.key("active").boolean(slot.wanted).key("state").string(slot.state());
    json.key("starts").integer(slot.starts).key("cpus").begin_list();
    for (const int cpu : slot.cpus()) json.integer(cpu);
    json.end_list().key("gpus").begin_list();
    for (const std::string& gpu : slot.gpus) json.string(gpu);
    json.end_list();
    if (slot.running() && !slot.run->pids().empty()) {
      json.key("pid").integer(slot.run->pids().front()).key("pids").begin_list();
      for (const pid_t pid : slot.run->pids()) json.integer(pid);
      json.end_list();
    }
    if (slot.ready())
      json.key("url").string(slot.run->url).key("http_url").string(slot.run->http_url);
    if (const auto release = slot.version()) json.key("version").string(*release);
    json.key("program").string(slot.revision->program).key("outdated").boolean(slot.outdated);
    if (slot.log_file) json.key("log").string(slot.log_file->string());
    json.end_object();
  }
  return json.end_list().end_object().take();
}

}  // namespace tandem::fleet
