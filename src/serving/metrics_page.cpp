#include "serving/metrics_page.h"

#include <prometheus/text_serializer.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>

#include "base/version.h"
#include "serving/auth/usage.h"
#include "serving/handler.h"

namespace tandem::serving {
namespace {

const std::time_t kProcessStart = std::time(nullptr);

}  // namespace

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

// These have the names that Prometheus's own libraries use.
void MetricsPage::add_process() {
  gauge("tandem:build_info", "The release, in the label.", 1,
        {{"version", std::string(version())}});
  gauge("process_start_time_seconds", "When the process started, as a Unix time.",
        static_cast<double>(kProcessStart));
  timespec used{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  add("process_cpu_seconds_total", "The time that its threads have run.", MetricType::Counter, {},
      {})
      .counter.value = static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
  double mapped = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  gauge("process_virtual_memory_bytes", "Its address space.", mapped * ::getpagesize());
  gauge("process_resident_memory_bytes", "Its memory in RAM.", resident * ::getpagesize());
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  gauge("process_max_fds", "Its limit of open files.", static_cast<double>(limit.rlim_cur));
  std::error_code none_left;
  const std::filesystem::directory_iterator open("/proc/self/fd", none_left);
  gauge("process_open_fds", "Its open files.",
        static_cast<double>(none_left ? limit.rlim_cur : std::distance(open, {})));
}

void MetricsPage::add_server(const http::Server& server, const Frontend& frontend) {
  gauge("tandem:http_open_connections", "Connections, idle ones too.", server.open_connections());
  gauge("tandem:http_body_bytes", "The size of the request bodies that are held.",
        static_cast<double>(server.body_bytes()));
  for (const auto& [status, count] : frontend.responses()) {
    counter("tandem:http_responses_total", "Requests that have ended; 499 is a hang-up.", count,
            {{"status", std::to_string(status)}});
  }
  if (const auto& tracer = frontend.tracer()) {
    counter("tandem:spans_exported_total", "Spans that the collector took.", tracer->exported());
    counter("tandem:spans_dropped_total", "Spans that it did not.", tracer->dropped());
  }
  add_usage_metrics(frontend, *this);
  add_process();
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
            handler.respond(200, kMetricsType, gather().text());
          }};
}

}  // namespace tandem::serving
