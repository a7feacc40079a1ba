#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tandem::tracing {

// A span's place in its trace, as W3C's `traceparent` header carries it.
struct SpanContext {
  uint64_t trace_high = 0;
  uint64_t trace_low = 0;
  uint64_t span = 0;
  bool sampled = false;

  // Returns nothing for a header that is absent or malformed.
  static std::optional<SpanContext> parse(std::string_view traceparent);

  [[nodiscard]] std::string trace_id() const;
  [[nodiscard]] std::string traceparent() const;
};

struct Attribute {
  std::string key;
  std::variant<std::string, int64_t, double, std::vector<std::string>> value;
};

// A server's work on one request.
struct Span {
  SpanContext context;
  uint64_t parent = 0;
  std::string name;
  std::chrono::system_clock::time_point start;
  std::chrono::system_clock::time_point end;
  std::vector<Attribute> attributes;
  bool failed = false;
};

}  // namespace tandem::tracing
