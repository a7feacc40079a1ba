#pragma once

#include <chrono>
#include <string>

namespace tandem {

// Shows a bar below the log on a terminal. Anywhere else, it logs a line every `line_interval`.
class ProgressBar {
 public:
  // `done` is the share of the work that an earlier run did.
  explicit ProgressBar(double done, std::chrono::seconds line_interval = std::chrono::seconds(30))
      : done_at_start_(done), line_interval_(line_interval) {}
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(double done, const std::string& figures);
  // Returns the time since the bar was made.
  [[nodiscard]] double seconds() const;

 private:
  using Clock = std::chrono::steady_clock;

  double done_at_start_;
  std::chrono::seconds line_interval_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point logged_ = start_;
};

}  // namespace tandem
