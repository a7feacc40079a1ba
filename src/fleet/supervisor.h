#pragma once

#include <functional>
#include <optional>
#include <string>

#include "fleet/worker_set.h"
#include "gateway/discovery/worker_sync.h"

namespace tandem::fleet {

// Keeps the gateway's list of workers and the workers' processes in step with the active profile.
//
// On a switch to another profile or revision, the old workers serve until the new ones do. If the
// old ones have to be evicted first, requests wait in the gateway.
class Supervisor {
 public:
  // This is called when a switch ends, with an error message if it failed. It may start another
  // switch.
  using Done = std::function<void(const std::optional<std::string>& fault)>;

  // `pool` must outlive this.
  Supervisor(http::EventLoop& loop, WorkerSetOptions options, gateway::WorkerRegistry& pool);

  // The profile is one of the revision's. Throws a StatusError during another switch. After a
  // failure, it goes back to what ran before.
  void switch_to(RevisionPtr revision, const Profile& profile, Done done);

  // Stops every worker, for good.
  void stop(std::function<void()> stopped);

  [[nodiscard]] bool switching() const { return done_ != nullptr; }
  [[nodiscard]] const Profile& active() const { return *active_.profile; }
  [[nodiscard]] const RevisionPtr& revision() const { return active_.revision; }
  [[nodiscard]] uint64_t worker_failures() const { return workers_.failures(); }
  [[nodiscard]] std::string status_table() const;
  [[nodiscard]] std::string status_json() const;

 private:
  struct Stage {
    RevisionPtr revision;
    const Profile* profile = nullptr;
    std::vector<gateway::WorkerSpec> outside;
  };

  void activate(Stage stage);
  void look_soon() { timer_.set({}); }
  void look();
  void route();
  void promise(const ModelSpec& model);
  void stop_evicted();
  void stop_if_hung(WorkerProcess& run) const;
  [[nodiscard]] std::optional<std::string> outside_fault() const;
  [[nodiscard]] bool is_served() const;
  void end_switch(const std::optional<std::string>& fault);

  gateway::WorkerRegistry& pool_;
  std::string worker_key_;
  http::Timer timer_;
  WorkerSet workers_;
  gateway::WorkerSync worker_sync_;

  Stage active_;
  Stage previous_;  // It is set until the active one is serving.
  Done done_;
  bool stopping_ = false;
  std::function<void()> stopped_;
};

// Throws if the environment variable for a key is not set.
std::vector<gateway::WorkerSpec> outside_specs(const Profile& profile);

}  // namespace tandem::fleet
