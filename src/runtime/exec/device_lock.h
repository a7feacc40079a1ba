#pragma once

#include <mutex>

#include "runtime/packs/pack.h"

namespace tandem {

// The sole use of a device's queue, which holds one step at a time whatever the model. On a CPU it
// does nothing.
class DeviceLock {
 public:
  explicit DeviceLock(const Pack& pack);
  // After a failure it waits for what was queued, whose memory may be about to go.
  ~DeviceLock();
  DeviceLock(const DeviceLock&) = delete;
  DeviceLock& operator=(const DeviceLock&) = delete;

  // Runs and launches come between these two. One begin() may serve several waits.
  void begin(const tandem_step& step);
  void wait() const { pack_.synchronize(); }

 private:
  const Pack& pack_;
  std::unique_lock<std::mutex> lock_;
  int exceptions_at_start_;
};

}  // namespace tandem
