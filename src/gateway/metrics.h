#pragma once

#include "gateway/relay/relay.h"
#include "serving/metrics_page.h"

namespace tandem::gateway {

serving::MetricsPage gather_metrics(const RelayHost& host);

}  // namespace tandem::gateway
