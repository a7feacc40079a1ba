#pragma once

#include <string>

#include "http/service.h"
#include "serving/request_context.h"

namespace tandem::serving {

// Returns the client's X-Request-Id if it is fit for a log and a header, or else a new one.
std::string request_id_for(const http::Request& request);

void log_request(const RequestContext& context, const http::Exchange& exchange,
                 http::Ending ending);

// Names a request's span and gives it its attributes, by OpenTelemetry's conventions.
void describe_request(const RequestContext& context, http::Ending ending, tracing::Span& span);

}  // namespace tandem::serving
