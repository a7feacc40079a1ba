#pragma once

#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fleet/process.h"
#include "http/event_loop.h"

namespace tandem::fleet {

// One run of `tandem serve`, as one process or as `ranks` under mpirun. Destroying it kills them.
class WorkerProcess {
 public:
  // The worker's log is appended to `log_file`. Without a file it joins our log, with `name` before
  // each line. `changed` is called when the worker is ready, loses a rank or has ended, and must
  // not destroy this.
  WorkerProcess(http::EventLoop& loop, std::string name, Process::Spec spec, int ranks,
                const std::optional<std::filesystem::path>& log_file,
                std::function<void()> changed);

  // Asks the worker to stop, and kills it if it takes longer than `patience`.
  void stop(http::Clock::duration patience);

  // Gives each rank its CPUs. A rank that has not started yet gets them when the worker is ready.
  void pin(std::vector<std::vector<int>> cpus_by_rank);

  // The process of each rank. With several ranks, it is empty until the worker is ready.
  [[nodiscard]] const std::vector<pid_t>& pids() const { return pids_; }
  [[nodiscard]] const Process& process() const { return *process_; }
  [[nodiscard]] bool lost_a_rank() const { return lost_a_rank_; }
  [[nodiscard]] bool stopping() const { return stopping_; }
  [[nodiscard]] http::Clock::duration age() const { return http::Clock::now() - start_; }

  std::string http_url;  // Both URLs are empty until the worker is ready.
  std::string url;       // The gateway uses this one.
  std::optional<Process::Exit> exit;
  // It is set while the gateway has not heard from the worker.
  std::optional<http::Clock::time_point> doubted_since;
  std::string complaint;  // Why its start was abandoned. The text completes "since it ...".
  std::string last_line;  // This is of its log, unless that goes to a file.

 private:
  void read_lifeline();
  void read_line(const std::string& line);
  void watch_ranks();
  void on_rank_ended();
  void apply_pins() const;
  void relay_log();

  http::EventLoop& loop_;
  std::string name_;
  int ranks_;
  std::vector<pid_t> pids_;
  std::vector<std::vector<int>> cpus_by_rank_;
  std::function<void()> changed_;
  http::Clock::time_point start_ = http::Clock::now();
  std::unique_ptr<Process> process_;
  std::optional<http::Watch> log_;
  std::optional<http::Watch> lifeline_;
  std::list<http::Watch> rank_ends_;
  http::Timer deadline_;
  std::string unfinished_line_;
  std::string announcement_;
  bool stopping_ = false;
  bool lost_a_rank_ = false;
};

}  // namespace tandem::fleet
