#pragma once

#include <chrono>
#include <cstddef>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace tandem::serving {

// Keeps what clients can cause from flooding the log. Any thread may call it.
class WarningLimiter {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::minutes kPeriod{10};
  static constexpr size_t kPerPeriod = 32;

  // Returns the line to log, if any. In a period each warning passes once, until kPerPeriod have.
  // Then one line says that the rest are left out.
  [[nodiscard]] std::optional<std::string> admit(const std::string& warning, Clock::time_point now);

 private:
  std::mutex mutex_;
  Clock::time_point period_start_;
  std::vector<std::string> seen_;
};

// Logs a warning about a request, through the process's limiter. It must hold no prompt text.
void warn_rarely(const std::string& warning);

}  // namespace tandem::serving
