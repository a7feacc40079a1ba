#pragma once

#include <functional>
#include <optional>
#include <string>

#include "fleet/crew.h"
#include "gateway/discovery/worker_sync.h"

namespace tandem::fleet {

// Keeps the gateway's pool and the workers' processes in step with the active profile.
//
// On a switch the old workers serve until the new ones do. If they have to make room first,
// requests wait in the gateway.
class Supervisor {
 public:
  // Gets the fault of a switch that failed. It may start another.
  using Done = std::function<void(const std::optional<std::string>& fault)>;

  // `fleet` and `pool` must outlive this.
  Supervisor(http::EventLoop& loop, const Fleet& fleet, CrewOptions options,
             gateway::WorkerRegistry& pool);

  // Throws a Refusal during another switch. After a failure it goes back to the profile before.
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
  Crew crew_;
  gateway::WorkerSync roster_;

  const Profile* active_ = nullptr;
  const Profile* previous_ = nullptr;  // Until the active one is served.
  std::vector<gateway::WorkerSpec> outside_;
  std::vector<gateway::WorkerSpec> previous_outside_;
  Done done_;
  bool stopping_ = false;
  std::function<void()> stopped_;
};

// Fails if a key's variable is not set.
std::vector<gateway::WorkerSpec> outside_specs(const Profile& profile);

}  // namespace tandem::fleet
