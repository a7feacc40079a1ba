#include "cli/command.h"

#include <cerrno>
#include <cstdio>

#include "base/error.h"

namespace tandem::cli {

std::vector<CommandEntry>& commands() {
  static std::vector<CommandEntry> registered;
  return registered;
}

void print(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}.", errno_text(errno));
  }
}

}  // namespace tandem::cli
