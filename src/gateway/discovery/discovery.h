#pragma once

#include <list>
#include <memory>

#include "gateway/discovery/pod_watch.h"
#include "gateway/discovery/worker_sync.h"
#include "serving/metrics_page.h"

namespace tandem::gateway {

// Registers the ready pods that the selectors match as workers.
class Discovery {
 public:
  // `options` and `registry` must outlive this.
  Discovery(http::EventLoop& loop, const DiscoveryOptions& options, WorkerRegistry& registry);

  void add_metrics(serving::MetricsPage& page) const;

 private:
  void sync_workers();

  const DiscoveryOptions& options_;
  WorkerRegistry& registry_;
  WorkerSync sync_;
  std::unique_ptr<Link> link_;
  http::Timer update_;           // The timer batches a burst of events.
  std::list<PodWatch> watches_;  // Each selector has one.
};

}  // namespace tandem::gateway
