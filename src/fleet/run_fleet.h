#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fleet/crew.h"
#include "gateway/options.h"

namespace tandem::fleet {

struct RunOptions {
  gateway::GatewayOptions gateway;
  CrewOptions crew;                    // Its keys are filled in from the gateway's.
  std::optional<std::string> profile;  // By default the first, or with a command each in turn.
  std::vector<std::string> command;
  std::optional<std::filesystem::path> command_folder;
  // Is called with the gateway's URL when the first profile is served. May be empty.
  std::function<void(const std::string&)> announce;
};

// Runs the gateway here and the workers as children, until a signal or the command's last run.
void run_fleet(const Fleet& fleet, RunOptions options);

}  // namespace tandem::fleet
