#pragma once

#include <prometheus/histogram.h>

#include <array>
#include <atomic>
#include <map>
#include <optional>
#include <string>

#include "engine/engine_stats.h"

namespace tandem::server {

// The body of /metrics, under vLLM's names wherever it has one. Any thread may call it.
class Metrics final : public EngineObserver {
 public:
  // What others count.
  struct Readings {
    std::optional<EngineStats> engine;  // Once the model is loaded.
    int open_connections = 0;
    uint64_t body_bytes = 0;
    std::map<int, uint64_t> responses;  // By status.
  };

  explicit Metrics(std::string model_name);

  void first_token(double seconds_since_arrival) override;
  void next_token(double seconds_since_last) override;
  void finished(const GenerationSummary& summary) override;

  [[nodiscard]] std::string render(const Readings& readings) const;

 private:
  std::string model_name_;
  std::array<std::atomic<uint64_t>, 4> finished_{};  // By FinishReason.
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

}  // namespace tandem::server
