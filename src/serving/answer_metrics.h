#pragma once

#include <prometheus/histogram.h>

#include <array>
#include <atomic>

#include "engine/generator.h"
#include "serving/metrics_page.h"

namespace tandem::serving {

// The latencies and sizes of one model's answers, which a worker and a gateway both measure. The
// names and bounds are vLLM's, so that its histograms and ours can be added up. Any thread may use
// it.
struct AnswerMetrics {
  AnswerMetrics();

  static prometheus::Histogram::BucketBoundaries request_buckets();

  // Returns false for an answer that was cut short. That is only counted, since it would make the
  // latencies look better than they are.
  bool finish(FinishReason reason, double seconds, int64_t prompt_size, int64_t output_size);
  void add_to(MetricsPage& page) const;

  prometheus::Histogram first_token;
  prometheus::Histogram next_token;
  prometheus::Histogram end_to_end;
  prometheus::Histogram prompt_tokens;
  prometheus::Histogram output_tokens;
  std::array<std::atomic<uint64_t>, 4> finished{};  // The index is a FinishReason.
};

}  // namespace tandem::serving
