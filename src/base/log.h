#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string_view>
#include <utility>

// Log lines go to standard error. TANDEM_LOG (debug, info, warn, error or off) sets the level.
namespace tandem::log {

enum class Level : uint8_t { debug, info, warn, always };

void write(Level level, std::string_view line);

// From now on, drops every line but those of Level::always.
void keep_quiet();

// If the log goes to a terminal, keeps these lines below it. They replace the previous footer.
void set_footer(std::string_view lines);

// The size of the terminal that the log goes to.
struct Window {
  size_t rows;
  size_t columns;
};
Window window();

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warn, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tandem::log
