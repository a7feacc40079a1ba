#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>

#include "fleet/kubernetes/chart.h"

namespace tandem::fleet {

// Renders a chart's templates as Helm would, so that `--emit kubernetes` needs no Helm. It knows
// only as much of Go's template language as our own chart uses, and reads no other. A template's
// `fail` is an Error.
std::string render_chart(std::span<const ChartFile> files, const nlohmann::json& root);

}  // namespace tandem::fleet
