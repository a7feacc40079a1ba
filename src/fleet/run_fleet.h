#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fleet/fleet_reloader.h"

namespace tandem::fleet {

struct RunOptions {
  WorkerSetOptions workers;            // Its keys are filled in from the gateway's.
  std::optional<std::string> profile;  // The default is the first, or with a command, each in turn.
  std::vector<std::string> command;
  std::optional<std::filesystem::path> command_folder;
  // This is called with the gateway's URL once the first profile is serving. It may be empty.
  std::function<void(const std::string&)> announce;
  // These two are set if the fleet can be reloaded.
  std::filesystem::path file;
  std::function<Reading()> read_again;
};

// Runs the gateway in this process and the workers as children, until a signal or the end of the
// command's last run.
void run_fleet(Reading first, RunOptions options);

}  // namespace tandem::fleet
