#include "tracing/tracer.h"

#include <utility>

#include "base/log.h"

namespace tandem::tracing {
namespace {

constexpr size_t kBatchSpans = 256;
constexpr size_t kMostWaitingSpans = 2048;
constexpr std::chrono::seconds kBatchTime{1};
constexpr std::chrono::seconds kExportPatience{10};

}  // namespace

Tracer::Tracer(http::EventLoop& loop, const Options& options)
    : address_(options.collector.authority_with_port()),
      ratio_(options.ratio),
      collector_(Collector::open(loop, options, std::bind_front(&Tracer::on_sent, this))),
      timer_(loop, [this] { on_timer(); }),
      flush_deadline_(loop, [this] { end_flush(); }) {
  std::random_device device;
  std::seed_seq seed{device(), device(), device(), device()};
  random_.seed(seed);
}

Span Tracer::start(std::string_view traceparent) {
  Span span;
  span.context = SpanContext::parse(traceparent)
                     .value_or(SpanContext{random_(), random_(), 0,
                                           std::bernoulli_distribution(ratio_)(random_)});
  span.parent = std::exchange(span.context.span, random_() | 1);
  span.start = std::chrono::system_clock::now();
  return span;
}

void Tracer::end(Span span) {
  if (waiting_.size() >= kMostWaitingSpans) {
    ++dropped_;
    return;
  }
  span.end = std::chrono::system_clock::now();
  waiting_.push_back(std::move(span));
  if (sending_ > 0) return;
  if (waiting_.size() == kBatchSpans && !failing_) {
    timer_.set({});
  } else if (!timer_.is_set()) {
    timer_.set(kBatchTime);
  }
}

void Tracer::on_timer() {
  if (sending_ > 0) {
    on_sent(fmt::format("no answer in {} s", kExportPatience.count()));
    return;
  }
  sending_ = std::min(waiting_.size(), kBatchSpans);
  timer_.set(kExportPatience);
  collector_->send(std::span(waiting_).first(sending_));
  waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<ptrdiff_t>(sending_));
}

void Tracer::on_sent(const std::string& fault) {
  (fault.empty() ? exported_ : dropped_) += std::exchange(sending_, 0);
  const bool was_failing = std::exchange(failing_, !fault.empty());
  if (was_failing != failing_) {
    if (failing_) {
      log::warn("traces are being dropped, since the collector at {} fails: {}", address_, fault);
    } else {
      log::info("the collector at {} takes traces again", address_);
    }
  }
  collector_->cancel();
  timer_.cancel();
  const bool hurries = !failing_ && (on_flushed_ || waiting_.size() >= kBatchSpans);
  if (!waiting_.empty()) timer_.set(hurries ? std::chrono::seconds() : kBatchTime);
  if (waiting_.empty() || failing_) end_flush();
}

void Tracer::flush(std::function<void()> done) {
  on_flushed_ = std::move(done);
  const bool has_spans = sending_ > 0 || !waiting_.empty();
  flush_deadline_.set(has_spans ? kBatchTime : std::chrono::seconds());
  if (has_spans && sending_ == 0) timer_.set({});
}

void Tracer::end_flush() {
  if (on_flushed_) std::exchange(on_flushed_, nullptr)();
}

}  // namespace tandem::tracing
