#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace tandem {

// A lock that callers get in the order in which they ask. With a plain mutex, a thread that steps
// without a pause could keep it for ever.
class FairMutex {
 public:
  using Clock = std::chrono::steady_clock;

  // Holds the mutex for its own lifetime.
  class Lock {
   public:
    // A holder that `yields` must call let_others_in() often.
    Lock(FairMutex& mutex, bool yields);
    ~Lock() { leave(); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    // Goes to the back of the queue if another caller waits and this one has had its share: as long
    // as the last non-yielding holder took. Each side then gets half of the time.
    void let_others_in();

   private:
    void enter();
    void leave();

    FairMutex& fair_mutex_;
    bool yields_;
    Clock::time_point start_;
  };

  // Returns how often a holder has let others in.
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
