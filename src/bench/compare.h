#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/harness.h"
#include "bench/statistics.h"
#include "json/value.h"

namespace tandem::bench {

struct Change {
  std::string name;
  Statistics baseline;
  Statistics candidate;

  [[nodiscard]] double difference() const { return candidate.mean - baseline.mean; }
  [[nodiscard]] double percent() const;  // It is 0 if the baseline is 0.
  [[nodiscard]] bool is_noise() const { return within_noise(baseline, candidate); }
};

// Two results, ours or the speculators library's, side by side.
struct Comparison {
  struct Side {
    std::string path;
    std::string commit;
  };

  Side baseline;
  Side candidate;
  std::vector<std::string> warnings;  // Each has the form "Label: a vs b".
  std::vector<Change> metrics;
  std::optional<Change> throughput;
  std::vector<Change> memory;
  std::vector<std::string> dropped;  // The baseline's metrics that the candidate lacks.

  // The metrics and memory that are worse by more than `percent`, and by more than the noise.
  [[nodiscard]] std::vector<Change> regressions(double percent) const;
};

// Throws if either input is not a result, or if they have no metric in common.
Comparison compare(const JsonValue& baseline, const JsonValue& candidate);

std::string describe(const Comparison& comparison);
Json to_json(const Comparison& comparison);

}  // namespace tandem::bench
