#include "fleet/worker_set.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"

namespace tandem::fleet {
namespace {

using http::Clock;

constexpr std::chrono::milliseconds kFirstPause{125};
constexpr std::chrono::milliseconds kLongestPause{30'000};
// After running this long, a worker's earlier failures are forgotten.
constexpr std::chrono::seconds kSteadyAge{10};
constexpr int kTriesToStart = 3;

std::string file_name_for(const PlannedWorker& worker, size_t number) {
  std::string name = worker.name().substr(0, 200);
  std::ranges::replace(name, '/', '-');
  return fmt::format("{}-{}.log", number, name);
}

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

bool starts_alike(const Slot& a, const Slot& b) {
  const Role role = a.planned.kind.role;
  return a.planned.kind == b.planned.kind && a.planned.index == b.planned.index &&
         a.revision->roll == b.revision->roll && a.model->each == b.model->each &&
         serve_words(*a.model, role) == serve_words(*b.model, role);
}

// Only one worker at a time may use a folder of --learn.
bool learn_in_one_folder(const Slot& a, const Slot& b) {
  const Setting* own = find_setting(a.model->settings, "--learn");
  const Setting* other = find_setting(b.model->settings, "--learn");
  return own != nullptr && other != nullptr && own->values == other->values;
}

}  // namespace

std::string_view Slot::state() const {
  if (run && run->exit) return evicted ? "stopped" : "failed";
  if (!run) return failures > 0 ? "failed" : wanted ? "waiting" : "stopped";
  if (evicted || run->lost_a_rank()) return "stopping";
  if (!ready()) return "starting";
  return wanted ? "ready" : outdated ? "outdated" : "spare";
}

std::vector<int> Slot::cpus() const {
  std::vector<Core> all;
  for (const std::vector<Core>& own : cores) all.insert(all.end(), own.begin(), own.end());
  return cpus_of(all);
}

WorkerSet::WorkerSet(http::EventLoop& loop, WorkerSetOptions options, std::function<void()> changed)
    : loop_(loop), options_(std::move(options)), changed_(std::move(changed)) {
  const auto& folder = options_.log_dir;
  if (const auto error = folder ? make_writable_folder(*folder) : std::error_code()) {
    fail("cannot use --log-dir: {}. Name a folder that tandem may write to.", error.message());
  }
}

void WorkerSet::adopt(const RevisionPtr& revision) {
  std::vector<Slot> planned_slots;
  for (const PlannedWorker& planned : make_plan(revision->fleet).workers) {
    Slot slot;
    slot.planned = planned;
    slot.revision = revision;
    slot.model = &revision->fleet.model(planned.kind);
    const auto alike =
        std::ranges::find_if(slots_, [&](const Slot& old) { return starts_alike(old, slot); });
    if (alike != slots_.end()) {
      slot = std::move(*alike);
      slots_.erase(alike);
    } else if (options_.log_dir) {
      slot.log_file = *options_.log_dir / file_name_for(planned, planned_slots.size());
    }
    slot.planned = planned;
    slot.spare = !planned.on_demand;
    slot.outdated = false;
    planned_slots.push_back(std::move(slot));
  }
  for (Slot& slot : slots_) {
    slot.outdated = true;
    slot.spare = false;
  }
  std::ranges::move(planned_slots, std::back_inserter(slots_));
}

void WorkerSet::want(const Profile& profile) {
  ++switches_;
  std::vector<WorkerRequest> requests;
  for (Slot& slot : slots_) {
    slot.wanted = !slot.outdated && slot.planned.serves(profile);
    requests.push_back({slot.wanted ? slot.model->each.cores : 0, slot.model->tp, slot.homes});
    if (!slot.wanted) continue;
    slot.last_used = switches_;
    slot.failures = slot.failed_starts = 0;
    slot.may_recover = true;
    slot.next_start = {};
    slot.evicted = slot.run && slot.run->stopping();
  }
  const auto assigned = place_workers(options_.hardware.cores, requests);
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    slot.cores = assigned[i];
    const auto straddles = [](const auto& own) { return own.front().node != own.back().node; };
    if (requests[i].cores > 0 && slot.cores.empty()) {
      log::warn("{} shares the machine, which has too few cores.", slot.planned.name());
    } else if (std::ranges::any_of(slot.cores, straddles)) {
      log::warn("{} spans NUMA nodes, since none has room for its cores.", slot.planned.name());
    }
    if (slot.running() && slot.model->each.cores > 0) pin(slot);
  }
}

void WorkerSet::pin(const Slot& slot) const {
  std::vector<std::vector<int>> cpus(slot.model->tp);
  for (size_t rank = 0; rank < cpus.size(); ++rank) {
    cpus[rank] = cpus_of(slot.cores.empty() ? options_.hardware.cores : slot.cores[rank]);
  }
  slot.run->pin(std::move(cpus));
}

std::optional<std::string> WorkerSet::reap() {
  for (Slot& slot : slots_) {
    if (!slot.run) continue;
    slot.may_recover |= slot.ready();
    if (slot.ready() && slot.run->age() > kSteadyAge) slot.failures = 0;
    if (slot.ready() && !slot.probe) {
      slot.probe =
          std::make_unique<VersionProbe>(loop_, slot.run->http_url, options_.worker_key, changed_);
    }
    const std::optional<Process::Exit> exit = slot.run->exit;
    if (!exit) continue;
    const bool served = !slot.run->url.empty() && slot.run->complaint.empty();
    if (!slot.evicted) note_failure(slot, *exit, served);
    slot.run.reset();
    slot.probe.reset();
    slot.gpus.clear();
    slot.homes.clear();
    slot.evicted = slot.routed = false;
  }
  std::erase_if(slots_, [](const Slot& slot) { return slot.outdated && !slot.run; });
  return std::exchange(fault_, std::nullopt);
}

void WorkerSet::note_failure(Slot& slot, const Process::Exit& exit, bool was_ready) {
  const auto pause = std::min(kFirstPause * (1 << std::min(slot.failures++, 16)), kLongestPause);
  ++failures_;
  slot.next_start = Clock::now() + pause;
  slot.spare &= was_ready;
  slot.failed_starts = was_ready ? 0 : slot.failed_starts + 1;
  const std::string cause =
      slot.run && !slot.run->complaint.empty() ? slot.run->complaint : "with " + exit.text();
  const std::string what = fmt::format("{} {} {}.", slot.planned.name(),
                                       was_ready ? "ended" : "failed to start,", cause);
  const std::string fault =
      fmt::format("{} Its log is {}.", what,
                  slot.log_file ? printable(slot.log_file->string(), 1000) : "above");
  slot.may_recover = was_ready || (exit.signal != 0 && slot.failed_starts < kTriesToStart);
  log::warn("{}{}", fault,
            slot.wanted ? fmt::format(" It is due again in {:g} s.",
                                      1e-3 * static_cast<double>(pause.count()))
                        : "");
  if (!slot.wanted || slot.may_recover) return;
  // Whoever asked for the change may not see our log.
  const bool has_spoken = slot.run && exit.status != 0 && !slot.run->last_line.empty();
  fault_ = has_spoken ? fmt::format("{} It said: {}", what, printable(slot.run->last_line, 1000))
                      : fault;
}

Resources WorkerSet::shortage_for(const Slot& slot, bool after_evictions) const {
  Resources used = slot.model->per_worker();
  for (const Slot& other : slots_) {
    if (!other.run || (after_evictions && other.evicted)) continue;
    used.gpus += std::ssize(other.gpus);
    used.memory += other.model->per_worker().memory;
  }
  const Resources& total = options_.hardware.total;
  return {.gpus = std::max(used.gpus, total.gpus) - total.gpus,
          .memory = std::max(used.memory, total.memory) - total.memory};
}

// An outdated worker that takes no requests goes first, and then the one that `slot` replaces.
// Other workers go in the order of their last use.
Slot* WorkerSet::choose_victim(const Slot& slot, const Resources& shortage) {
  const auto order = [&](const Slot& other) {
    const bool is_replaced = other.outdated && other.planned.kind == slot.planned.kind;
    return std::tuple(!other.outdated || other.routed, !is_replaced, other.last_used);
  };
  Slot* victim = nullptr;
  for (Slot& other : slots_) {
    const bool helps = shortage.memory > 0 || (shortage.gpus > 0 && !other.gpus.empty());
    if (!other.run || other.wanted || other.evicted || !helps) continue;
    if (victim == nullptr || order(other) <= order(*victim)) victim = &other;
  }
  return victim;
}

// Evicts workers that are not wanted until `slot` fits, and returns whether it can start now. If it
// still does not fit when nobody is left to evict, the resource check was skipped, so it starts
// anyway.
bool WorkerSet::evict_for(const Slot& slot) {
  for (Slot& other : slots_) {
    if (!other.outdated || !other.run || !learn_in_one_folder(slot, other)) continue;
    other.evicted = true;
    return false;
  }
  while (true) {
    const Resources shortage = shortage_for(slot, true);
    Slot* const victim = choose_victim(slot, shortage);
    if (victim == nullptr) return shortage_for(slot, false) == shortage;
    // A roll takes one worker out of service at a time.
    const auto is_loading = [](const Slot& other) {
      return other.wanted && other.run && !other.version();
    };
    if (victim->outdated && victim->routed && std::ranges::any_of(slots_, is_loading)) return false;
    log::info("{} makes room for {}", victim->planned.name(), slot.planned.name());
    victim->evicted = true;
    victim->spare = false;
  }
}

void WorkerSet::start_wanted() {
  for (Slot& slot : slots_) {
    if (slot.wanted && !slot.run && Clock::now() >= slot.next_start && evict_for(slot)) start(slot);
  }
}

void WorkerSet::start_spare() {
  if (std::ranges::any_of(slots_, [](const Slot& slot) { return slot.run && !slot.ready(); }))
    return;
  const auto next = std::ranges::find_if(slots_, [&](const Slot& slot) {
    return slot.spare && !slot.run && shortage_for(slot, false).gpus == 0;
  });
  if (next == slots_.end() || Clock::now() < next->next_start) return;
  if (shortage_for(*next, false) == Resources()) start(*next);
}

void WorkerSet::start(Slot& slot) {
  std::vector<std::string> gpus = options_.hardware.gpus;
  for (const Slot& other : slots_) {
    for (const std::string& gpu : other.gpus) std::erase(gpus, gpu);
  }
  const int64_t needed = slot.model->per_worker().gpus;
  if (std::ssize(gpus) < needed) {
    log::warn("{} gets {} of its {} GPUs.", slot.planned.name(), gpus.size(), needed);
  }
  gpus.resize(std::min<size_t>(gpus.size(), needed));

  Process::Spec spec;
  spec.words = serve_words(*slot.model, slot.planned.kind.role);
  spec.words.insert(spec.words.begin(), slot.revision->program);
  spec.words.emplace_back("--port=0");
  if (slot.planned.kind.mode == Mode::grpc) spec.words.emplace_back("--grpc-port=0");
  spec.environment = {{"TANDEM_API_KEY", unless_empty(options_.worker_key)},
                      {"TANDEM_PEER_KEY", options_.peer_key},
                      {"CUDA_VISIBLE_DEVICES", fmt::to_string(fmt::join(gpus, ","))}};
  spec.cpus = slot.cpus();
  ++slot.starts;
  try {
    slot.run = std::make_unique<WorkerProcess>(loop_, slot.planned.name(), spec, slot.model->tp,
                                               slot.log_file, changed_);
  } catch (const Error& error) {
    log::warn("{}", error.what());
    note_failure(slot, {.status = 1}, false);
    return;
  }
  slot.gpus = std::move(gpus);
  for (const std::vector<Core>& own : slot.cores) slot.homes.push_back(own.front().node);
  if (slot.cores.size() > 1) pin(slot);
}

}  // namespace tandem::fleet
