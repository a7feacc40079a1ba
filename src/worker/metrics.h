#pragma once

#include <prometheus/histogram.h>

#include <array>
#include <atomic>
#include <optional>
#include <string>

#include "engine/engine_stats.h"
#include "serving/metrics_page.h"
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
  std::array<std::atomic<uint64_t>, 4> finished_{};  // The index is a FinishReason.
  prometheus::Histogram first_token_;
  prometheus::Histogram next_token_;
  prometheus::Histogram end_to_end_;
  prometheus::Histogram queue_;
  prometheus::Histogram inference_;
  prometheus::Histogram prefill_;
  prometheus::Histogram decode_;
  prometheus::Histogram prompt_tokens_;
  prometheus::Histogram output_tokens_;
};

}  // namespace tandem::worker
