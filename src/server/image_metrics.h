#pragma once

#include "diffusion/image_worker.h"
#include "frontend/metrics_page.h"

namespace tandem::server {

void add_image_metrics(frontend::MetricsPage& page, const diffusion::ImageStats& stats);

// The body of /tandem/stats.
std::string image_summary(std::string_view model_name, const diffusion::ImageStats& stats);

}  // namespace tandem::server
