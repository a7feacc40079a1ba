#pragma once

#include "serving/frontend.h"
#include "serving/metrics_page.h"

namespace tandem::serving {

// Adds GET /tandem/usage, where a client sees its own key and an admin sees all.
void add_usage_route(Frontend& frontend);

// Only keys with a name are on this page, which anyone may read.
void add_usage_metrics(const Frontend& frontend, MetricsPage& page);

}  // namespace tandem::serving
