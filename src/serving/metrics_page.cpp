#include "serving/metrics_page.h"

#include <prometheus/text_serializer.h>

#include <algorithm>

#include "serving/handler.h"

namespace tandem::serving {

using prometheus::MetricType;

void MetricsPage::gauge(const char* name, const char* help, double value, Labels labels) {
  add(name, help, MetricType::Gauge, {}, std::move(labels)).gauge.value = value;
}

void MetricsPage::counter(const char* name, const char* help, uint64_t value, Labels labels) {
  add(name, help, MetricType::Counter, {}, std::move(labels)).counter.value =
      static_cast<double>(value);
}

void MetricsPage::histogram(const char* name, const char* help,
                            const prometheus::Histogram& histogram, Labels labels) {
  add(name, help, MetricType::Histogram, histogram.Collect(), std::move(labels));
}

void MetricsPage::append(const MetricsPage& other) {
  for (const prometheus::MetricFamily& family : other.families_) {
    for (const prometheus::ClientMetric& sample : family.metric)
      add(family.name.c_str(), family.help.c_str(), family.type, sample, sample.label);
  }
}

void MetricsPage::add_http(const http::Server& server, const Frontend& frontend) {
  gauge("tandem:http_open_connections", "Connections, idle ones too.", server.open_connections());
  gauge("tandem:http_body_bytes", "The size of the request bodies that are held.",
        static_cast<double>(server.body_bytes()));
  for (const auto& [status, count] : frontend.responses()) {
    counter("tandem:http_responses_total", "Requests that have ended; 499 is a hang-up.", count,
            {{"status", std::to_string(status)}});
  }
}

std::string MetricsPage::text() const { return prometheus::TextSerializer().Serialize(families_); }

prometheus::ClientMetric& MetricsPage::add(const char* name, const char* help, MetricType type,
                                           prometheus::ClientMetric sample, Labels labels) {
  auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
  if (family == families_.end()) family = families_.insert(family, {name, help, type, {}});
  sample.label = std::move(labels);
  sample.label.insert(sample.label.end(), common_.begin(), common_.end());
  return family->metric.emplace_back(std::move(sample));
}

Route metrics_route(std::function<MetricsPage()> gather) {
  return {"GET", "/metrics", Route::Access::probe, nullptr,
          [gather = std::move(gather)](Handler& handler, const BodyPtr& /*body*/) {
            handler.respond(200, "text/plain; version=0.0.4; charset=utf-8", gather().text());
          }};
}

}  // namespace tandem::serving
