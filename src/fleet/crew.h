#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fleet/hardware.h"
#include "fleet/plan.h"
#include "fleet/worker_process.h"

namespace tandem::fleet {

// A planned worker, and how it fares.
struct Slot {
  PlannedWorker planned;
  const ModelSpec* model = nullptr;
  std::optional<std::filesystem::path> log_file;

  std::unique_ptr<WorkerProcess> run;
  std::vector<Core> cores;
  std::vector<std::string> gpus;
  std::optional<int> home;  // The NUMA node that it started on.

  bool wanted = false;     // By the active profile.
  bool spare = false;      // It is kept running while there is room.
  bool evicted = false;    // It is to stop when the gateway has finished with it.
  bool routed = false;     // The gateway may send it requests.
  uint64_t last_used = 0;  // Counts switches of profile.
  int starts = 0;
  int failures = 0;         // In a row...
  int failed_starts = 0;    // ...and those of the last of them that never served.
  bool may_recover = true;  // Else its last start failed in a way that will happen again.
  http::Clock::time_point next_start;

  [[nodiscard]] bool running() const { return run && !run->exit; }
  [[nodiscard]] bool ready() const { return running() && !run->url.empty() && !evicted; }
  [[nodiscard]] std::string_view state() const;
};

struct CrewOptions {
  Hardware hardware;
  std::optional<std::filesystem::path> log_dir;
  std::string worker_key;
  std::string peer_key;
};

// The workers' processes, and their shares of the machine. It knows nothing of the gateway.
class Crew {
 public:
  // `fleet` must outlive this. `changed` asks for a later call of reap().
  Crew(http::EventLoop& loop, const Fleet& fleet, CrewOptions options,
       std::function<void()> changed);

  // Makes the profile's workers the wanted ones, and gives them their cores.
  void want(const Profile& profile);

  // Clears away the processes that have ended. Returns the fault of a wanted one that cannot start.
  std::optional<std::string> reap();

  // Starts the wanted workers, or evicts others to make room for them.
  void start_wanted();
  // Starts the next of the rest, if none is loading and it fits.
  void start_spare();

  [[nodiscard]] std::vector<Slot>& slots() { return slots_; }
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }

 private:
  [[nodiscard]] Resources shortage_for(const Slot& slot, bool after_evictions) const;
  bool make_room(const Slot& slot);
  void start(Slot& slot);
  void note_failure(Slot& slot, const Process::Exit& exit, bool was_ready);

  http::EventLoop& loop_;
  CrewOptions options_;
  std::function<void()> changed_;
  std::vector<Slot> slots_;
  std::string program_ = std::filesystem::read_symlink("/proc/self/exe");
  std::optional<std::string> fault_;  // For reap() to tell.
  uint64_t switches_ = 0;
};

}  // namespace tandem::fleet
