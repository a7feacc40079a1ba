#pragma once

#include "frontend/metrics_page.h"
#include "retrieval/encoder_worker.h"

namespace tandem::server {

void add_encoder_metrics(frontend::MetricsPage& page, const retrieval::EncoderStats& stats);
// What the console shows of them, as JSON.
std::string encoder_summary(std::string_view model_name, const retrieval::EncoderStats& stats);

}  // namespace tandem::server
