#include "tracing/span.h"

#include <fmt/format.h>

#include <charconv>

namespace tandem::tracing {

std::optional<SpanContext> SpanContext::parse(std::string_view traceparent) {
  constexpr std::string_view kForm = "00-00000000000000000000000000000000-0000000000000000-00";
  // A later version may add fields.
  if (!traceparent.starts_with("00") && traceparent.find('-', kForm.size()) == kForm.size())
    traceparent = traceparent.substr(0, kForm.size());
  if (traceparent.size() != kForm.size() || traceparent.starts_with("ff")) return std::nullopt;
  for (size_t at = 0; at < kForm.size(); ++at) {
    const std::string_view allowed = kForm[at] == '-' ? "-" : "0123456789abcdef";
    if (allowed.find(traceparent[at]) == std::string_view::npos) return std::nullopt;
  }
  const auto number = [&](size_t at, size_t digits) {
    uint64_t value = 0;
    std::from_chars(traceparent.begin() + at, traceparent.begin() + at + digits, value, 16);
    return value;
  };
  const SpanContext context{number(3, 16), number(19, 16), number(36, 16), number(53, 2) % 2 == 1};
  if ((context.trace_high | context.trace_low) == 0 || context.span == 0) return std::nullopt;
  return context;
}

std::string SpanContext::trace_id() const {
  return fmt::format("{:016x}{:016x}", trace_high, trace_low);
}

std::string SpanContext::traceparent() const {
  return fmt::format("00-{}-{:016x}-0{:d}", trace_id(), span, sampled);
}

}  // namespace tandem::tracing
