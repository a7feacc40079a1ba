#include "gateway/discovery/discovery.h"

#include "base/files.h"
#include "base/log.h"

namespace tandem::gateway {

Discovery::Discovery(http::EventLoop& loop, const DiscoveryOptions& options,
                     WorkerRegistry& registry)
    : options_(options),
      registry_(registry),
      sync_(loop, registry),
      update_(loop, [this] { sync_workers(); }) {
  for (const char* name : {"token", "ca.crt"}) {
    if (is_listed(options.account / name)) continue;
    fail("there is no {}. Mount the pod's service account, or set --service-account-dir.",
         (options.account / name).string());
  }
  link_ = make_http_link(loop, options.api_server, http::TlsTrust(options.account / "ca.crt"));
  for (const auto& selector : options.selectors) {
    watches_.emplace_back(*link_, options, selector.labels, [this] { update_.set({}); });
  }
}

void Discovery::sync_workers() {
  for (const WorkerRegistry::WorkerPtr& worker : registry_.workers()) {
    for (const ListedModel& model : worker->models()) registry_.discovered_models.insert(model.id);
  }
  registry_.has_unready_pods = false;
  WorkerSync::Members members;
  auto selector = options_.selectors.begin();
  for (const PodWatch& watch : watches_) {
    const Role role = selector++->role;
    for (const auto& [uid, pod] : watch.pods()) {
      registry_.has_unready_pods |= pod.urls.empty();
      try {
        for (const std::string& url : pod.urls) {
          members.push_back({WorkerSpec::make(url, false, options_.pod_key, role),
                             uid + std::string(role_name(role))});
        }
      } catch (const RequestError& error) {
        log::warn("pod {} is left out: {}", printable(pod.name), error.what());
      }
    }
  }
  sync_.keep(members);
}

void Discovery::add_metrics(serving::MetricsPage& page) const {
  auto selector = options_.selectors.begin();
  for (const PodWatch& watch : watches_) {
    const serving::MetricsPage::Labels labels{{"role", std::string(role_name(selector++->role))}};
    page.gauge("tandem:gateway_discovery_watching", "1 while it hears of changes to pods.",
               watch.following() ? 1 : 0, labels);
    page.counter("tandem:gateway_discovery_lists_total", "Times that it listed the pods.",
                 watch.lists(), labels);
    page.counter("tandem:gateway_discovery_watches_total", "Watches that it opened.",
                 watch.watches(), labels);
  }
}

}  // namespace tandem::gateway
