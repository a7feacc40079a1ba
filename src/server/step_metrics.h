#pragma once

#include "frontend/metrics_page.h"
#include "runtime/exec/model.h"

namespace tandem::server {

inline void add_step_counts(frontend::MetricsPage& page, StepCounts counts) {
  for (const auto& [kind, steps] :
       {std::pair{"replayed", counts.replayed}, {"eager", counts.eager}}) {
    page.counter("tandem:steps_total", "Passes through the model.", steps, {{"kind", kind}});
  }
}

}  // namespace tandem::server
