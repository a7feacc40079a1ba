#pragma once

#include "diffusion/image_worker.h"
#include "serving/metrics_page.h"

namespace tandem::worker {

void add_image_metrics(serving::MetricsPage& page, const diffusion::ImageStats& stats);

// The body of /tandem/stats.
std::string image_summary(std::string_view model_name, const diffusion::ImageStats& stats);

}  // namespace tandem::worker
