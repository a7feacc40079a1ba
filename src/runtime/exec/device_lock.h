#pragma once

#include <mutex>

#include "runtime/packs/pack.h"

namespace tandem {

// Locks a device's queue, which runs one step at a time across all models. On a CPU it does
// nothing.
class DeviceLock {
 public:
  explicit DeviceLock(const Pack& pack);
  // After a failure it waits for the queued work, whose memory may be about to be freed.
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
