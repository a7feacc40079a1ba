#include "cli/terminal.h"

#include <editline/readline.h>

#include <clocale>
#include <cstdlib>
#include <memory>
#include <string_view>

namespace tandem::cli {
namespace {

std::atomic<bool> was_interrupted = false;

std::optional<std::string> read_line(const char* prompt) {
  static const bool ready = [] {
    // Under the C locale, libedit drops every character outside ASCII.
    std::setlocale(LC_CTYPE, "");
    if (MB_CUR_MAX == 1) {
      ::setenv("LC_ALL", "C.UTF-8", 1);
      std::setlocale(LC_CTYPE, "");
    }
    rl_outstream = stderr;
    rl_inhibit_completion = 1;
    return true;
  }();
  static_cast<void>(ready);
  const std::unique_ptr<char, decltype(&std::free)> line(::readline(prompt), std::free);
  if (!line) return std::nullopt;
  if (*line != '\0') ::add_history(line.get());
  return line.get();
}

}  // namespace

InterruptGuard::InterruptGuard() {
  was_interrupted = false;
  struct sigaction action{};
  action.sa_handler = [](int) { was_interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  ::sigaction(SIGINT, &action, &previous_);
}

InterruptGuard::~InterruptGuard() { ::sigaction(SIGINT, &previous_, nullptr); }

const std::atomic<bool>& InterruptGuard::interrupted() { return was_interrupted; }

std::optional<std::string> read_message() {
  constexpr std::string_view kFence = R"(""")";
  std::optional<std::string> line = read_line("> ");
  if (line != kFence) return line;
  std::string message;
  for (bool first = true; (line = read_line(". ")) && *line != kFence; first = false) {
    message += (first ? "" : "\n") + *line;
  }
  return message;
}

}  // namespace tandem::cli
