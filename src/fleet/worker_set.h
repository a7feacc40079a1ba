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
#include "fleet/worker_process.h"

namespace tandem::fleet {

// A planned worker, and its current state.
struct Slot {
  PlannedWorker planned;
  const ModelSpec* model = nullptr;
  std::optional<std::filesystem::path> log_file;

  std::unique_ptr<WorkerProcess> run;
  RankCores cores;  // Empty if it shares the machine.
  std::vector<std::string> gpus;
  std::vector<int> homes;  // The NUMA node that each rank started on.

  bool wanted = false;     // The active profile needs it.
  bool spare = false;      // It is kept running while resources allow.
  bool evicted = false;    // It stops once its requests have finished.
  bool routed = false;     // The gateway may send it requests.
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
  // `fleet` must outlive this. `changed` asks for a later call of reap().
  WorkerSet(http::EventLoop& loop, const Fleet& fleet, WorkerSetOptions options,
            std::function<void()> changed);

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

 private:
  [[nodiscard]] Resources shortage_for(const Slot& slot, bool after_evictions) const;
  bool evict_for(const Slot& slot);
  void start(Slot& slot);
  void pin(const Slot& slot) const;
  void note_failure(Slot& slot, const Process::Exit& exit, bool was_ready);

  http::EventLoop& loop_;
  WorkerSetOptions options_;
  std::function<void()> changed_;
  std::vector<Slot> slots_;
  std::string program_ = std::filesystem::read_symlink("/proc/self/exe");
  std::optional<std::string> fault_;  // The next reap() returns it.
  uint64_t switches_ = 0;
};

}  // namespace tandem::fleet
