#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tandem::hub {

// Shows a download on standard error: a bar on a terminal, and elsewhere a line now and then.
class Progress {
 public:
  Progress(std::string name, uint64_t done, uint64_t total);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  std::string name_;
  uint64_t done_at_start_;
  uint64_t total_;
  bool on_terminal_;
  bool drawn_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
};

}  // namespace tandem::hub
