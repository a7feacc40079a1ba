#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "api/served_model.h"
#include "gateway/backends/rpc_link.h"
#include "gateway/backends/worker.h"

namespace tandem::gateway {

// The registry holds the workers, and chooses among them.
class WorkerRegistry {
 public:
  using WorkerPtr = std::shared_ptr<Worker>;
  using Filter = std::function<bool(const Worker&)>;

  static constexpr size_t kMostWorkers = 1024;

  // A queued request holds a claim, which keeps the workers that serve its model from leaving
  // before it has run.
  class Claim {
   public:
    Claim(const WorkerRegistry& registry, const std::string& model);
    ~Claim();
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    // Returns the least busy of the workers that are waiting to leave, or null.
    [[nodiscard]] WorkerPtr leaving_worker() const;

   private:
    std::vector<WorkerPtr> workers_;
  };

  // `options` must outlive this.
  WorkerRegistry(serving::WorkQueues& queues, const GatewayOptions& options);

  // These throw a StatusError if they fail.
  Worker& add(WorkerSpec spec);
  [[nodiscard]] Worker& find(std::string_view id) const;
  // The worker gets no more requests, and is dropped when its last has ended.
  void remove(Worker& worker);
  // Follows a change of the options.
  void renew_policies();

  [[nodiscard]] const std::vector<WorkerPtr>& workers() const { return workers_; }
  [[nodiscard]] Worker* at(std::string_view url) const;  // Returns null if there is none.
  [[nodiscard]] bool has_ready_worker() const;
  // Tells whether `model` is promised, and has no available worker yet.
  [[nodiscard]] bool awaits_worker(const std::string& model) const;
  [[nodiscard]] const std::string& peer_key() const { return peer_key_; }

  [[nodiscard]] bool needs_prompt_keys() const {
    return policy_.needs_prompt_keys() ||
           (prefill_policy_.needs_prompt_keys() && !peer_key_.empty());
  }

  // Returns the model that a request means by `name`, which may be empty if there is only one.
  // Throws the error for the client.
  [[nodiscard]] std::string resolve_model(const std::string& name,
                                          const api::ModelType& type) const {
    return resolve_model(name.empty() ? sole_model_of(type.name) : name, type.name);
  }
  [[nodiscard]] std::string resolve_model(const std::string& name,
                                          std::string_view type = "") const;
  // Returns the model's entry in /v1/models, if a worker has listed it.
  [[nodiscard]] const ListedModel* entry_of(const std::string& model) const;

  // Chooses among the available workers that `fits` accepts. Returns null if there is none.
  WorkerPtr choose(const Filter& fits, const Affinity& request) {
    return choose_by(policy_, fits, request);
  }
  WorkerPtr choose_for_prefill(const Filter& fits, const Affinity& request) {
    return choose_by(prefill_policy_, fits, request);
  }

  // A supervisor sets these three.
  bool starting = false;
  std::string sole_model;  // This is set if the supervisor's profile has only one model.
  // The supervisor will provide workers for these names. Each maps to its model's first name.
  std::map<std::string, std::string> promised_models;

  // Discovery sets these two, so that a model whose pods are starting is not taken for unknown.
  bool has_unready_pods = false;
  std::set<std::string> discovered_models;

 private:
  // Returns the only model of a type, if there are models of several types. Otherwise the result is
  // empty.
  [[nodiscard]] std::string sole_model_of(std::string_view type) const;
  [[nodiscard]] bool may_come(const std::string& model) const;
  WorkerPtr choose_by(Policy& policy, const Filter& fits, const Affinity& request);
  std::unique_ptr<Link> link_to(const WorkerSpec& spec);
  void sweep();

  serving::WorkQueues& queues_;
  const GatewayOptions& options_;
  std::optional<http::TlsTrust> trust_;  // These are made when first needed.
  std::optional<RpcLinks> rpc_links_;
  std::string peer_key_;  // This is set once there is a decode worker.
  Policy policy_;
  Policy prefill_policy_;
  std::vector<WorkerPtr> workers_;
  http::Timer sweep_timer_;
};

http::StatusError no_available_worker();

}  // namespace tandem::gateway
