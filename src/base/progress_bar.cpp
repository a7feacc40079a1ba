#include "base/progress_bar.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"

namespace tandem {
namespace {

constexpr size_t kBarWidth = 20;

}  // namespace

ProgressBar::~ProgressBar() { log::set_footer(""); }

double ProgressBar::seconds() const {
  return std::chrono::duration<double>(Clock::now() - start_).count();
}

void ProgressBar::show(double done, const std::string& figures) {
  const Clock::time_point now = Clock::now();
  done = std::min(done, 1.0);
  const auto left =
      static_cast<int64_t>(seconds() * (1 - done) / std::max(done - done_at_start_, 1e-9));
  const std::string line =
      done > done_at_start_
          ? fmt::format("{:3.0f}%, {}:{:02} left; {}", 100 * done, left / 60, left % 60, figures)
          : fmt::format("{:3.0f}%; {}", 100 * done, figures);
  if (::isatty(STDERR_FILENO) != 0) {
    const std::string bar(static_cast<size_t>(kBarWidth * done), '=');
    log::set_footer(fmt::format("[{:<{}}] {}\n", bar, kBarWidth, line));
  } else if (now - logged_ >= line_interval_) {
    logged_ = now;
    log::info("{}", line);
  }
}

}  // namespace tandem
