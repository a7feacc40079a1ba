#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <mutex>
#include <sstream>

#include "base/environment.h"
#include "base/error.h"

namespace tandem::log {
namespace {

// spdlog gets only finished lines, since Clang 22 cannot compile its formatting with fmt 10.
spdlog::logger make_logger() {
  spdlog::logger logger("tandem", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("%v");
  if (const auto name = environment("TANDEM_LOG")) {
    const auto level = spdlog::level::from_str(*name);
    if (level != spdlog::level::off || *name == "off") {
      logger.set_level(level);
    } else {
      logger.warn(fmt::format("warning: TANDEM_LOG is '{}'; use debug, info, warn, error or off.",
                              printable(*name)));
    }
  }
  return logger;
}

spdlog::logger& the_logger() {
  static spdlog::logger only = make_logger();
  return only;
}

struct Footer {
  void erase() const {
    if (!text.empty()) std::fprintf(stderr, "\033[%tdA\033[J", std::ranges::count(text, '\n'));
  }
  // A wrapped line could not be redrawn, so the terminal is told to clip long lines.
  void draw() const {
    if (!text.empty()) std::fprintf(stderr, "\033[?7l%s\033[?7h", text.c_str());
  }

  std::mutex mutex;
  std::string text;
};

Footer& footer() {
  static Footer only;
  return only;
}

}  // namespace

Window window() {
  winsize size{};
  const bool is_known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return is_known ? Window{size.ws_row, size.ws_col} : Window{24, 80};
}

void set_footer(std::string_view lines) {
  static const bool can_draw = ::isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb";
  if (!can_draw) return;
  const size_t rows = window().rows;
  std::string text;
  std::istringstream stream{std::string(lines)};
  size_t row = 0;
  for (std::string line; ++row < rows && std::getline(stream, line);) {
    text += row + 1 == rows && stream.peek() != EOF ? "...\n" : line + '\n';
  }
  const std::scoped_lock lock(footer().mutex);
  footer().erase();
  footer().text = std::move(text);
  footer().draw();
}

void keep_quiet() { the_logger().set_level(spdlog::level::off); }

void write(Level level, std::string_view line) {
  spdlog::logger& logger = the_logger();
  const std::scoped_lock lock(footer().mutex);
  footer().erase();
  switch (level) {
    case Level::debug:
      logger.debug(line);
      break;
    case Level::info:
      logger.info(line);
      break;
    case Level::warn:
      logger.warn(fmt::format("warning: {}", line));
      break;
    case Level::always:
      // `off` is the highest level, so nothing filters this out.
      logger.log(spdlog::level::off, line);
      break;
  }
  footer().draw();
}

}  // namespace tandem::log
