#pragma once

#include <string>

#include "base/log_record.h"
#include "fleet/fleet.h"
#include "gateway/options.h"
#include "worker/worker.h"

// Reads a fleet file's settings as the flags of `tandem serve` and `tandem gateway`.
namespace tandem::cli {

// Normalises each setting to its flag's first name and form, and checks everything but the files
// that settings name. A fault is an Error that starts with `file_name` and the line.
void check_settings(fleet::Fleet& fleet, const std::string& file_name);

// Gives each model the gateway's settings for logs and traces, unless it has its own.
void inherit_settings(fleet::Fleet& fleet);

log::Options log_options(const fleet::Settings& gateway);

// These two take checked settings, and also read the files that they name.
gateway::GatewayOptions gateway_options(const fleet::Settings& settings);
worker::WorkerOptions worker_options(const fleet::ModelSpec& model);

}  // namespace tandem::cli
