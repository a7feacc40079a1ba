#include "hub/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/byte_size.h"
#include "base/log.h"
#include "hub/environment.h"

namespace tandem::hub {
namespace {

using namespace std::chrono_literals;

}  // namespace

Progress::Progress(std::string name, uint64_t done, uint64_t total)
    : name_(std::move(name)),
      done_at_start_(done),
      total_(total),
      on_terminal_(::isatty(STDERR_FILENO) != 0) {
  if (done > 0) {
    log::info("resuming {} at {} of {}", name_, format_bytes(done), format_bytes(total));
  } else {
    log::info("downloading {} ({})", name_, format_bytes(total));
  }
}

Progress::~Progress() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

void Progress::update(uint64_t done) {
  const Clock::time_point now = Clock::now();
  const bool due = on_terminal_ ? !drawn_ || now - shown_ >= 100ms : now - shown_ >= 10s;
  if (!due || !shows_progress()) return;
  shown_ = now;

  done_at_start_ = std::min(done_at_start_, done);
  const double seconds = std::max(std::chrono::duration<double>(now - start_).count(), 1e-3);
  const auto speed = static_cast<uint64_t>(static_cast<double>(done - done_at_start_) / seconds);
  const std::string figures =
      fmt::format("{:3}% {} of {}, {}/s", 100 * done / total_, format_bytes(done),
                  format_bytes(total_), format_bytes(speed));
  if (!on_terminal_) {
    log::info("{}: {}", name_, figures);
    return;
  }
  constexpr size_t kBarWidth = 30;
  const std::string line =
      fmt::format("[{:<{}}] {}", std::string(kBarWidth * done / total_, '='), kBarWidth, figures);
  // A line that wrapped could not be drawn over.
  std::fprintf(stderr, "\r%s\033[K", line.substr(0, log::window().columns - 1).c_str());
  drawn_ = true;
}

}  // namespace tandem::hub
