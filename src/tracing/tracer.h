#pragma once

#include <functional>
#include <memory>
#include <random>
#include <vector>

#include "tracing/collector.h"

namespace tandem::tracing {

// Starts spans, and exports them in batches. Spans that the collector does not take are dropped, so
// it can never hold up a request. It belongs to the loop's thread.
class Tracer {
 public:
  Tracer(http::EventLoop& loop, const Options& options);

  // The span joins the caller's trace, if there is one, and is sampled if that is.
  [[nodiscard]] Span start(std::string_view traceparent);
  void end(Span span);

  // Sends what is left, and calls back within a second.
  void flush(std::function<void()> done);

  [[nodiscard]] uint64_t exported() const { return exported_; }
  [[nodiscard]] uint64_t dropped() const { return dropped_; }

 private:
  void on_timer();
  void on_sent(const std::string& fault);
  void end_flush();

  std::string address_;
  double ratio_;
  std::mt19937_64 random_;
  std::vector<Span> waiting_;
  size_t sending_ = 0;
  uint64_t exported_ = 0;
  uint64_t dropped_ = 0;
  bool failing_ = false;
  std::function<void()> on_flushed_;
  std::unique_ptr<Collector> collector_;
  http::Timer timer_;  // It sends the next batch, or gives up on the one under way.
  http::Timer flush_deadline_;
};

}  // namespace tandem::tracing
