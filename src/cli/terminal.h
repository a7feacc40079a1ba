#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>

struct editline;
struct history;

namespace tandem::cli {

// While it lives, Ctrl-C (or the given signal) sets a flag instead of ending the program. A second
// signal does end it.
class InterruptGuard {
 public:
  // Says what happens to a blocked read or write when the signal arrives.
  enum class Waits : uint8_t { resume, end };

  explicit InterruptGuard(Waits waits, int signal = SIGINT);
  ~InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;

  static const std::atomic<bool>& interrupted();

 private:
  int signal_;
  struct sigaction previous_{};
};

// Tells whether standard input is a terminal, directly or through mpirun.
bool input_is_typed();

// Returns all the text of a pipe or a file on standard input, or nothing if that is a terminal.
std::optional<std::string> read_piped_input(size_t max_bytes);

// Reads messages from the terminal, with line editing and history. A paste stays in one piece.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  // A line of """ opens and closes a message of several lines. Returns "" for an abandoned message,
  // and nothing at the end of the input.
  std::optional<std::string> read_message();

 private:
  // Returns nothing after Ctrl-C or Ctrl-D.
  std::optional<std::string> read_line(const char* prompt);

  editline* editor_;
  struct history* history_;
};

}  // namespace tandem::cli
