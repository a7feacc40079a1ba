#pragma once

#include "frontend/metrics_page.h"
#include "gateway/relay.h"

namespace tandem::gateway {

frontend::MetricsPage gather_metrics(const RelayHost& host);

}  // namespace tandem::gateway
