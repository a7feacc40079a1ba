#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fleet/hardware.h"
#include "fleet/placement.h"
#include "fleet/plan.h"
#include "fleet/version_probe.h"
#include "fleet/worker_process.h"

namespace tandem::fleet {

// A planned worker, and its current state.
struct Slot {
  PlannedWorker planned;
  RevisionPtr revision;
  const ModelSpec* model = nullptr;  // This points into the revision.
  std::optional<std::filesystem::path> log_file;

  std::unique_ptr<WorkerProcess> run;
  std::unique_ptr<VersionProbe> probe;  // It is made when the run is ready.
  RankCores cores;                      // Empty if it shares the machine.
  std::vector<std::string> gpus;
  std::vector<int> homes;  // The NUMA node that each rank started on.

  bool wanted = false;     // The active profile needs it.
  bool spare = false;      // It is kept running while resources allow.
  bool evicted = false;    // It stops once its requests have finished.
  bool routed = false;     // The gateway may send it requests.
  bool outdated = false;   // It is of an earlier revision, and serves only until it is replaced.
  uint64_t last_used = 0;  // The number of the last profile switch that wanted it.
  int starts = 0;
  int failures = 0;         // The count of failures in a row.
  int failed_starts = 0;    // How many of the latest of those never became ready.
  bool may_recover = true;  // False if its last start failed in a way that will happen again.
  http::Clock::time_point next_start;

  [[nodiscard]] bool running() const { return run && !run->exit; }
  [[nodiscard]] bool ready() const {
    return running() && !run->url.empty() && !evicted && !run->lost_a_rank();
  }
  [[nodiscard]] std::string_view state() const;
  [[nodiscard]] std::vector<int> cpus() const;  // Those of all its ranks.
  [[nodiscard]] std::optional<std::string> version() const {
    return probe ? probe->version() : std::nullopt;
  }
};

struct WorkerSetOptions {
  Hardware hardware;
  std::optional<std::filesystem::path> log_dir;
  std::string worker_key;
  std::string peer_key;
};

// Owns the workers' processes, and their shares of the machine. It knows nothing of the gateway.
class WorkerSet {
 public:
  // `changed` asks for a later call of reap().
  WorkerSet(http::EventLoop& loop, WorkerSetOptions options, std::function<void()> changed);

  // Plans the revision's workers. It keeps those that would start alike, and outdates the others.
  void adopt(const RevisionPtr& revision);

  // Makes the profile's workers the wanted ones, and gives them their cores.
  void want(const Profile& profile);

  // Cleans up the processes that have ended. Returns an error message if a wanted worker cannot
  // start.
  std::optional<std::string> reap();

  // Starts the wanted workers, evicting others if they need the resources.
  void start_wanted();
  // Starts the next spare worker, if no worker is loading and it fits.
  void start_spare();

  [[nodiscard]] std::vector<Slot>& slots() { return slots_; }
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  [[nodiscard]] uint64_t failures() const { return failures_; }

 private:
  [[nodiscard]] Resources shortage_for(const Slot& slot, bool after_evictions) const;
  [[nodiscard]] Slot* choose_victim(const Slot& slot, const Resources& shortage);
  bool evict_for(const Slot& slot);
  void start(Slot& slot);
  void pin(const Slot& slot) const;
  void note_failure(Slot& slot, const Process::Exit& exit, bool was_ready);

  http::EventLoop& loop_;
  WorkerSetOptions options_;
  std::function<void()> changed_;
  std::vector<Slot> slots_;
  std::optional<std::string> fault_;  // The next reap() returns it.
  uint64_t switches_ = 0;
  uint64_t failures_ = 0;
};

}  // namespace tandem::fleet
