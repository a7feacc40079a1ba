#include "serving/warnings.h"

#include <algorithm>

#include "base/log.h"

namespace tandem::serving {

std::optional<std::string> WarningLimiter::admit(const std::string& warning,
                                                 Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  if (seen_.empty() || now - period_start_ >= kPeriod) {
    seen_.clear();
    period_start_ = now;
  }
  if (seen_.size() > kPerPeriod || std::ranges::count(seen_, warning) != 0) return std::nullopt;
  seen_.push_back(warning);
  if (seen_.size() <= kPerPeriod) return warning;
  return fmt::format("further warnings about requests are left out for up to {} minutes",
                     kPeriod.count());
}

void warn_rarely(const std::string& warning) {
  static WarningLimiter limiter;
  if (const auto line = limiter.admit(warning, WarningLimiter::Clock::now())) {
    log::warn("{}", *line);
  }
}

}  // namespace tandem::serving
