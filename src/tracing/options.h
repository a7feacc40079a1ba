#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "http/message.h"
#include "http/url.h"
#include "tracing/span.h"

namespace tandem::tracing {

struct Options {
  // Reads --otlp-traces-endpoint, and OpenTelemetry's variables. A fault is a UsageError.
  static Options read(std::string_view endpoint, std::string_view usual_service);

  http::Url collector;
  bool grpc = false;
  http::Headers headers;
  std::vector<Attribute> resource;
  double ratio = 1;  // This share of the traces that start here is kept.
};

}  // namespace tandem::tracing
