#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/log.h"

// A server's log, whose lines have a time and may have fields, as text or as JSON.
namespace tandem::log {

struct Field {
  std::string_view name;  // This is a literal.
  std::variant<std::string, int64_t, double> value;
};
using Fields = std::vector<Field>;

struct Options {
  std::optional<std::string> level;  // Without it, TANDEM_LOG decides.
  bool json = false;
};

// From now on, each line has its time. It may be called again with other options.
void configure(const Options& options);

void write(Level level, std::string_view message, const Fields& fields);

// Passes on a line of a worker's log, with the worker's name. The worker has applied the level.
void relay(std::string_view worker, std::string_view line);

// Writes the error that ends the process.
void write_last_error(std::string_view message);

}  // namespace tandem::log
