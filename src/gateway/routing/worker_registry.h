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

// The workers, and the choice among them.
class WorkerRegistry {
 public:
  using WorkerPtr = std::shared_ptr<Worker>;
  using Filter = std::function<bool(const Worker&)>;

  static constexpr size_t kMostWorkers = 1024;

  // For a request in the queue: the workers that serve its model now do not leave without it.
  class Claim {
   public:
    Claim(const WorkerRegistry& registry, const std::string& model);
    ~Claim();
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    // The least busy of those that are waiting to leave. Null if there is none.
    [[nodiscard]] WorkerPtr leaving_worker() const;

   private:
    std::vector<WorkerPtr> workers_;
  };

  // `options` must outlive this.
  WorkerRegistry(serving::WorkQueues& queues, const GatewayOptions& options);

  // Each throws a StatusError if it cannot.
  Worker& add(WorkerSpec spec);
  [[nodiscard]] Worker& find(std::string_view id) const;
  // It gets no more requests, and goes when its last has ended.
  void remove(Worker& worker);

  [[nodiscard]] const std::vector<WorkerPtr>& workers() const { return workers_; }
  [[nodiscard]] Worker* at(std::string_view url) const;  // Null if there is none.
  [[nodiscard]] bool has_ready_worker() const;
  // Whether `model` is promised, and has no available worker yet.
  [[nodiscard]] bool awaits_worker(const std::string& model) const;
  [[nodiscard]] const std::string& peer_key() const { return peer_key_; }

  [[nodiscard]] bool needs_prompt_keys() const {
    return policy_.needs_prompt_keys() ||
           (prefill_policy_.needs_prompt_keys() && !peer_key_.empty());
  }

  // The model that a request means by `name`, which may be empty if there is no choice. Throws the
  // error for the client.
  [[nodiscard]] std::string resolve_model(const std::string& name,
                                          const api::ModelType& type) const {
    return resolve_model(name.empty() ? sole_model_of(type.name) : name);
  }
  [[nodiscard]] std::string resolve_model(const std::string& name) const;
  // The model's entry in /v1/models, if a worker has listed it.
  [[nodiscard]] const ListedModel* entry_of(const std::string& model) const;

  // Among the available workers that `fits` accepts. Null if there is none.
  WorkerPtr choose(const Filter& fits, const Affinity& request) {
    return choose_by(policy_, fits, request);
  }
  WorkerPtr choose_for_prefill(const Filter& fits, const Affinity& request) {
    return choose_by(prefill_policy_, fits, request);
  }

  // A supervisor sets these three.
  bool starting = false;
  std::string sole_model;  // Of its profile, if that has only one.
  // The names that it is bound to provide workers for, each with its model's first name.
  std::map<std::string, std::string> promised_models;

  // Discovery sets these two, so that a model whose pods are starting is not taken for unknown.
  bool has_unready_pods = false;
  std::set<std::string> discovered_models;

 private:
  // Where there are models of several types, the only one of a type. Else empty.
  [[nodiscard]] std::string sole_model_of(std::string_view type) const;
  [[nodiscard]] bool may_come(const std::string& model) const;
  WorkerPtr choose_by(Policy& policy, const Filter& fits, const Affinity& request);
  std::unique_ptr<Link> link_to(const WorkerSpec& spec);
  void sweep();

  serving::WorkQueues& queues_;
  const GatewayOptions& options_;
  std::optional<http::TlsTrust> trust_;  // Each once it is needed.
  std::optional<RpcLinks> rpc_links_;
  std::string peer_key_;  // Is set once there is a decode worker.
  Policy policy_;
  Policy prefill_policy_;
  std::vector<WorkerPtr> workers_;
  http::Timer sweep_timer_;
};

http::StatusError no_available_worker();

}  // namespace tandem::gateway
