#include "gateway/discovery/worker_sync.h"

#include <utility>

#include "base/log.h"

namespace tandem::gateway {
namespace {

constexpr Clock::duration kImpatientInterval = milliseconds(50);
// A sync restores workers that an admin removed.
constexpr Clock::duration kUsualInterval = seconds(5);

}  // namespace

void WorkerSync::keep(const Members& members) {
  wanted_.clear();
  for (const Member& member : members) wanted_.try_emplace(member.spec.text(), member);
  reconcile();
}

void WorkerSync::reconcile() {
  std::erase_if(added_, [](const auto& entry) { return entry.second.worker.expired(); });
  for (auto& [url, entry] : added_) {
    if (!wanted_.contains(url) && !std::exchange(entry.dismissed, true)) {
      registry_.remove(*entry.worker.lock());
    }
  }
  bool settled = true;
  for (const auto& [url, member] : wanted_) settled &= place(url, member);
  timer_.set(settled ? kUsualInterval : kImpatientInterval);
}

// Returns false while another worker at the same URL still has requests.
bool WorkerSync::place(const std::string& url, const Member& member) {
  if (Worker* present = registry_.at(url)) {
    const auto own = added_.find(url);
    if (own != added_.end() && own->second.id == member.id &&
        own->second.worker.lock().get() == present) {
      if (std::exchange(own->second.dismissed, false)) present->intent = Worker::Intent::serve;
      return true;
    }
    registry_.remove(*present);
    if (registry_.at(url) != nullptr) return false;
  }
  try {
    registry_.add(member.spec);
    added_[url] = {member.id, registry_.workers().back()};
  } catch (const Error& error) {
    if (std::exchange(fault_, error.what()) != error.what()) {
      log::warn("worker {} is left out: {}", url, fault_);
    }
  }
  return true;
}

}  // namespace tandem::gateway
