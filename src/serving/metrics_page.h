#pragma once

#include <prometheus/histogram.h>
#include <prometheus/metric_family.h>

#include <functional>
#include <string>
#include <vector>

#include "http/server.h"
#include "serving/frontend.h"

namespace tandem::serving {

// Gathers the body of /metrics.
class MetricsPage {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // Every sample has the `common` labels too.
  explicit MetricsPage(Labels common) : common_(std::move(common)) {}

  void gauge(const char* name, const char* help, double value, Labels labels = {});
  void counter(const char* name, const char* help, uint64_t value, Labels labels = {});
  void histogram(const char* name, const char* help, const prometheus::Histogram& histogram,
                 Labels labels = {});

  void append(const MetricsPage& other);

  // Adds the metrics that every server has.
  void add_server(const http::Server& server, const Frontend& frontend);

  [[nodiscard]] std::string text() const;

 private:
  void add_process();
  prometheus::ClientMetric& add(const char* name, const char* help, prometheus::MetricType type,
                                prometheus::ClientMetric sample, Labels labels);

  Labels common_;
  std::vector<prometheus::MetricFamily> families_;
};

inline constexpr std::string_view kMetricsType = "text/plain; version=0.0.4; charset=utf-8";

// Returns the route GET /metrics.
Route metrics_route(std::function<MetricsPage()> gather);

}  // namespace tandem::serving
