#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace tandem {

// A lock that goes to its callers in the order in which they came. A plain mutex would let a thread
// that steps without a pause keep it for ever.
class FairMutex {
 public:
  using Clock = std::chrono::steady_clock;

  // One caller's turn, for as long as it lives.
  class Lock {
   public:
    // A turn that `yields` calls let_others_in() often.
    Lock(FairMutex& mutex, bool yields);
    ~Lock() { leave(); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    // Goes to the back of the line, if anyone waits and it has had its share: as long as the last
    // turn that did not yield took. Both sides then get half of the time.
    void let_others_in();

   private:
    void enter();
    void leave();

    FairMutex& fair_mutex_;
    bool yields_;
    Clock::time_point start_;
  };

  // How often a turn has let others in.
  [[nodiscard]] uint64_t yielded() const;

 private:
  mutable std::mutex mutex_;
  std::condition_variable advanced_;
  uint64_t next_ticket_ = 0;
  uint64_t serving_ = 0;
  uint64_t yielded_ = 0;
  Clock::duration last_whole_hold_{};
};

}  // namespace tandem
