#pragma once

#include <atomic>
#include <csignal>
#include <optional>
#include <string>

namespace tandem::cli {

// While one lives, Ctrl-C sets a flag instead of ending the program. A second Ctrl-C does end it.
class InterruptGuard {
 public:
  InterruptGuard();
  ~InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;

  static const std::atomic<bool>& interrupted();

 private:
  struct sigaction previous_{};
};

// Reads a message with line editing and history. A line of """ opens and closes a message of
// several lines. Empty at the end of the input.
std::optional<std::string> read_message();

}  // namespace tandem::cli
