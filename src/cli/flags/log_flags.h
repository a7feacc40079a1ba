#pragma once

#include <optional>
#include <string>

#include "base/log_record.h"
#include "cli/command.h"

namespace tandem::cli {

// The flags of a server's log.
struct LogFlags {
  std::optional<std::string> level;
  std::optional<std::string> format;

  void declare(Flags& flags) {
    flags
        .add("--log-level", level, "The least that is logged: TANDEM_LOG, or info, by default",
             "LEVEL")
        .choices = {"debug", "info", "warn", "warning", "error", "off"};
    flags.add("--log-format", format, "The form of log lines: text by default", "FORM").choices = {
        "text", "json"};
  }

  [[nodiscard]] log::Options options() const { return {level, format == "json"}; }
};

}  // namespace tandem::cli
