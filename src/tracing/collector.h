#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "http/event_loop.h"
#include "tracing/options.h"

namespace tandem::tracing {

// Sends batches of spans to an OpenTelemetry collector, one at a time. It belongs to the loop's
// thread, and never waits.
class Collector {
 public:
  // The fault is empty if the collector took the batch.
  using Done = std::function<void(const std::string& fault)>;

  static std::unique_ptr<Collector> open(http::EventLoop& loop, const Options& options, Done done);

  virtual ~Collector() = default;
  // Abandons any batch that is under way.
  virtual void cancel() = 0;
  virtual void send(std::span<const Span> spans) = 0;
};

}  // namespace tandem::tracing
