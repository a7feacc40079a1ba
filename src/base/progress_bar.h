#pragma once

#include <chrono>
#include <string>

namespace tandem {

// Shows a bar below the log on a terminal. Anywhere else, it logs a line from time to time.
class ProgressBar {
 public:
  // `done` is the share of the work that an earlier run did.
  explicit ProgressBar(double done) : done_at_start_(done) {}
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(double done, const std::string& figures);

 private:
  using Clock = std::chrono::steady_clock;

  double done_at_start_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point logged_ = start_;
};

}  // namespace tandem
