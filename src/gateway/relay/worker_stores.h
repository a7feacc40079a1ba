#pragma once

#include <list>

#include "api/model_store.h"
#include "gateway/routing/worker_registry.h"

namespace tandem::gateway {

// Makes each change to the stored models on every worker that can take it.
class WorkerStores final : public api::ModelStore {
 public:
  WorkerStores(http::EventLoop& loop, const WorkerRegistry& registry);
  ~WorkerStores() override;

  // Asks each worker for its models now.
  void rescan(Listener listener) override { start("", "", std::move(listener)); }
  void pull(const std::string& name, Listener listener) override;
  void remove(const std::string& name, Listener listener) override;
  void unload(const std::string& name, Listener listener);

 private:
  class Change;

  void start(std::string_view path, const std::string& body, Listener listener);
  void sweep();

  const WorkerRegistry& registry_;
  std::list<Change> changes_;
  http::Timer sweep_;
};

}  // namespace tandem::gateway
