#pragma once

#include "retrieval/encoder_worker.h"
#include "serving/metrics_page.h"

namespace tandem::worker {

void add_encoder_metrics(serving::MetricsPage& page, const retrieval::EncoderStats& stats);
// What the console shows of them, as JSON.
std::string encoder_summary(std::string_view model_name, const retrieval::EncoderStats& stats);

}  // namespace tandem::worker
