#pragma once

#include <prometheus/histogram.h>

#include <string>

#include "engine/engine_stats.h"
#include "serving/answer_metrics.h"
#include "worker/kinds/model_runner.h"

namespace tandem::worker {

// Collects the body of /metrics, under vLLM's names wherever it has one. Any thread may call it.
class Metrics final : public EngineObserver {
 public:
  explicit Metrics(std::string model_name);

  void first_token(double seconds_since_arrival) override;
  void next_token(double seconds_since_last) override;
  void finished(const GenerationSummary& summary) override;

  // Returns these metrics with the runner's own. `runner` is null unless the model is loaded.
  [[nodiscard]] serving::MetricsPage gather(const ModelRunner* runner) const;
  // Writes the counts and sums of token latencies that the console shows, as an object's members.
  void write_latencies(JsonWriter& json) const;

 private:
  std::string model_name_;
  serving::AnswerMetrics answers_;
  prometheus::Histogram queue_;
  prometheus::Histogram inference_;
  prometheus::Histogram prefill_;
  prometheus::Histogram decode_;
};

}  // namespace tandem::worker
