#pragma once

#include "runtime/exec/model.h"
#include "serving/metrics_page.h"

namespace tandem::worker {

inline void add_step_counts(serving::MetricsPage& page, StepCounts counts) {
  for (const auto& [kind, steps] :
       {std::pair{"replayed", counts.replayed}, {"eager", counts.eager}}) {
    page.counter("tandem:steps_total", "Passes through the model.", steps, {{"kind", kind}});
  }
}

}  // namespace tandem::worker
