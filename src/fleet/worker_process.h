#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "fleet/process.h"
#include "http/event_loop.h"

namespace tandem::fleet {

// One run of `tandem serve`. Destroying it kills the process.
class WorkerProcess {
 public:
  // The worker's log is appended to `log_file`. Without a file it joins our log, with `name` before
  // each line. `changed` is called when the worker is ready and when it has ended, and must not
  // destroy this.
  WorkerProcess(http::EventLoop& loop, std::string name, Process::Spec spec,
                const std::optional<std::filesystem::path>& log_file,
                std::function<void()> changed);

  // Asks the worker to stop, and kills it if it takes longer than `patience`.
  void stop(http::Clock::duration patience);

  [[nodiscard]] const Process& process() const { return *process_; }
  [[nodiscard]] bool stopping() const { return stopping_; }
  [[nodiscard]] http::Clock::duration age() const { return http::Clock::now() - start_; }

  std::string http_url;  // Both URLs are empty until the worker is ready.
  std::string url;       // The gateway uses this one.
  std::optional<Process::Exit> exit;
  // It is set while the gateway has not heard from the worker.
  std::optional<http::Clock::time_point> doubted_since;
  std::string complaint;  // Why its start was abandoned. The text completes "since it ...".

 private:
  void read_lifeline();
  void relay_log();

  std::string name_;
  std::function<void()> changed_;
  http::Clock::time_point start_ = http::Clock::now();
  std::unique_ptr<Process> process_;
  std::optional<http::Watch> log_;
  std::optional<http::Watch> lifeline_;
  http::Timer deadline_;
  std::string unfinished_line_;
  std::string announcement_;
  bool stopping_ = false;
};

}  // namespace tandem::fleet
