#pragma once

#include <list>
#include <memory>

#include "frontend/metrics_page.h"
#include "gateway/pod_watch.h"
#include "gateway/roster.h"

namespace tandem::gateway {

// Makes workers of the ready pods that the selectors match.
class Discovery {
 public:
  // `options` and `pool` must outlive this.
  Discovery(http::EventLoop& loop, const DiscoveryOptions& options, Pool& pool);

  void add_metrics(frontend::MetricsPage& page) const;

 private:
  void update_roster();

  const DiscoveryOptions& options_;
  Pool& pool_;
  Roster roster_;
  std::unique_ptr<Link> link_;
  http::Timer update_;           // Takes a burst of events together.
  std::list<PodWatch> watches_;  // One for each selector.
};

}  // namespace tandem::gateway
