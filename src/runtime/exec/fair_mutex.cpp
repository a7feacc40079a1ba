#include "runtime/exec/fair_mutex.h"

#include <algorithm>

namespace tandem {
namespace {

constexpr FairMutex::Clock::duration kShortestShare = std::chrono::milliseconds(2);
constexpr FairMutex::Clock::duration kLongestShare = std::chrono::milliseconds(200);

}  // namespace

FairMutex::Lock::Lock(FairMutex& mutex, bool yields) : fair_mutex_(mutex), yields_(yields) {
  enter();
}

void FairMutex::Lock::enter() {
  std::unique_lock lock(fair_mutex_.mutex_);
  const uint64_t ticket = fair_mutex_.next_ticket_++;
  fair_mutex_.advanced_.wait(lock, [&] { return fair_mutex_.serving_ == ticket; });
  start_ = Clock::now();
}

void FairMutex::Lock::leave() {
  const std::lock_guard lock(fair_mutex_.mutex_);
  if (!yields_) fair_mutex_.last_whole_hold_ = Clock::now() - start_;
  ++fair_mutex_.serving_;
  fair_mutex_.advanced_.notify_all();
}

void FairMutex::Lock::let_others_in() {
  {
    const std::lock_guard lock(fair_mutex_.mutex_);
    const auto share = std::clamp(fair_mutex_.last_whole_hold_, kShortestShare, kLongestShare);
    if (fair_mutex_.next_ticket_ == fair_mutex_.serving_ + 1 || Clock::now() - start_ < share)
      return;
    ++fair_mutex_.yielded_;
  }
  leave();
  enter();
}

uint64_t FairMutex::yielded() const {
  const std::lock_guard lock(mutex_);
  return yielded_;
}

}  // namespace tandem
