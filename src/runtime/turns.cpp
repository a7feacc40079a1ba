#include "runtime/turns.h"

#include <algorithm>

namespace tandem {
namespace {

constexpr Turns::Clock::duration kShortestShare = std::chrono::milliseconds(2);
constexpr Turns::Clock::duration kLongestShare = std::chrono::milliseconds(200);

}  // namespace

Turns::Turn::Turn(Turns& turns, bool yields) : turns_(turns), yields_(yields) { enter(); }

void Turns::Turn::enter() {
  std::unique_lock lock(turns_.mutex_);
  const uint64_t ticket = turns_.next_ticket_++;
  turns_.advanced_.wait(lock, [&] { return turns_.serving_ == ticket; });
  start_ = Clock::now();
}

void Turns::Turn::leave() {
  const std::lock_guard lock(turns_.mutex_);
  if (!yields_) turns_.last_whole_turn_ = Clock::now() - start_;
  ++turns_.serving_;
  turns_.advanced_.notify_all();
}

void Turns::Turn::let_others_in() {
  {
    const std::lock_guard lock(turns_.mutex_);
    const auto share = std::clamp(turns_.last_whole_turn_, kShortestShare, kLongestShare);
    if (turns_.next_ticket_ == turns_.serving_ + 1 || Clock::now() - start_ < share) return;
    ++turns_.yielded_;
  }
  leave();
  enter();
}

uint64_t Turns::yielded() const {
  const std::lock_guard lock(mutex_);
  return yielded_;
}

}  // namespace tandem
