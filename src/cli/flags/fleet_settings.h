#pragma once

#include <string>

#include "fleet/fleet.h"
#include "gateway/options.h"
#include "worker/worker.h"

// A fleet file's settings, as the flags of `tandem serve` and `tandem gateway`.
namespace tandem::cli {

// Gives each setting its flag's first name and form, and checks all but the files that they name.
// A fault is an Error that starts with `file_name` and its line.
void check_settings(fleet::Fleet& fleet, const std::string& file_name);

// These two take checked settings, and do look at the files.
gateway::GatewayOptions gateway_options(const fleet::Settings& settings);
worker::WorkerOptions worker_options(const fleet::ModelSpec& model);

}  // namespace tandem::cli
