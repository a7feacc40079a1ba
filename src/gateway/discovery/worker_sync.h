#pragma once

#include <map>
#include <string>
#include <vector>

#include "gateway/routing/worker_registry.h"

namespace tandem::gateway {

// Keeps some of a registry's workers in step with a list. It touches no other worker, unless that
// has a member's URL.
class WorkerSync {
 public:
  struct Member {
    WorkerSpec spec;
    std::string id;  // A new server at the same URL has another id.
  };
  using Members = std::vector<Member>;

  WorkerSync(http::EventLoop& loop, WorkerRegistry& registry)
      : registry_(registry), timer_(loop, [this] { reconcile(); }) {}

  // If several members have one URL, the first counts. Workers that are no longer listed finish
  // their requests.
  void keep(const Members& members);

 private:
  struct Entry {
    std::string id;
    std::weak_ptr<Worker> worker;
    bool dismissed = false;
  };

  void reconcile();
  bool place(const std::string& url, const Member& member);

  WorkerRegistry& registry_;
  std::map<std::string, Member> wanted_;  // The keys of these maps are URLs.
  std::map<std::string, Entry> added_;
  http::Timer timer_;
  std::string fault_;
};

}  // namespace tandem::gateway
