#pragma once

#include <functional>
#include <optional>
#include <string>

#include "fleet/worker_set.h"
#include "gateway/discovery/worker_sync.h"

namespace tandem::fleet {

// Keeps the gateway's list of workers and the workers' processes in step with the active profile.
//
// On a switch, the old workers serve until the new ones do. If the old ones have to be evicted
// first, requests wait in the gateway.
class Supervisor {
 public:
  // This is called when a switch ends, with an error message if it failed. It may start another
  // switch.
  using Done = std::function<void(const std::optional<std::string>& fault)>;

  // `fleet` and `pool` must outlive this.
  Supervisor(http::EventLoop& loop, const Fleet& fleet, WorkerSetOptions options,
             gateway::WorkerRegistry& pool);

  // Throws a Refusal during another switch. After a failure, it goes back to the previous profile.
  void switch_to(const Profile& profile, Done done);

  // Stops every worker, for good.
  void stop(std::function<void()> stopped);

  [[nodiscard]] bool switching() const { return done_ != nullptr; }
  [[nodiscard]] const Profile& active() const { return *active_; }
  [[nodiscard]] std::string status_table() const;
  [[nodiscard]] std::string status_json() const;

 private:
  void activate(const Profile& profile);
  void look_soon() { timer_.set({}); }
  void look();
  void route();
  void promise(const ModelSpec& model);
  void stop_evicted();
  void stop_if_hung(WorkerProcess& run) const;
  [[nodiscard]] std::optional<std::string> outside_fault() const;
  [[nodiscard]] bool is_served() const;
  void end_switch(const std::optional<std::string>& fault);

  const Fleet& fleet_;
  gateway::WorkerRegistry& pool_;
  std::string worker_key_;
  http::Timer timer_;
  WorkerSet workers_;
  gateway::WorkerSync worker_sync_;

  const Profile* active_ = nullptr;
  const Profile* previous_ = nullptr;  // It is set until the active profile is serving.
  std::vector<gateway::WorkerSpec> outside_;
  std::vector<gateway::WorkerSpec> previous_outside_;
  Done done_;
  bool stopping_ = false;
  std::function<void()> stopped_;
};

// Throws if the environment variable for a key is not set.
std::vector<gateway::WorkerSpec> outside_specs(const Profile& profile);

}  // namespace tandem::fleet
