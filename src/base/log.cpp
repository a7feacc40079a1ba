#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <memory>

#include "base/environment.h"
#include "base/error.h"

namespace tandem::log {
namespace {

spdlog::logger make_logger() {
  spdlog::logger logger("tandem", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("%v");
  if (const auto name = environment("TANDEM_LOG")) {
    const auto level = spdlog::level::from_str(*name);
    if (level != spdlog::level::off || *name == "off") {
      logger.set_level(level);
    } else {
      logger.warn("warning: TANDEM_LOG is '{}'; use debug, info, warn, error or off.",
                  printable(*name));
    }
  }
  return logger;
}

}  // namespace

void write(Level level, std::string_view line) {
  static spdlog::logger logger = make_logger();
  switch (level) {
    case Level::debug:
      logger.debug(line);
      break;
    case Level::info:
      logger.info(line);
      break;
    case Level::warn:
      logger.warn("warning: {}", line);
      break;
  }
}

}  // namespace tandem::log
