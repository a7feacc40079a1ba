#pragma once

#include <string>

#include "fleet/fleet.h"
#include "gateway/options.h"
#include "worker/worker.h"

// Reads a fleet file's settings as the flags of `tandem serve` and `tandem gateway`.
namespace tandem::cli {

// Normalises each setting to its flag's first name and form, and checks everything but the files
// that settings name. A fault is an Error that starts with `file_name` and the line.
void check_settings(fleet::Fleet& fleet, const std::string& file_name);

// These two take checked settings, and also read the files that they name.
gateway::GatewayOptions gateway_options(const fleet::Settings& settings);
worker::WorkerOptions worker_options(const fleet::ModelSpec& model);

}  // namespace tandem::cli
