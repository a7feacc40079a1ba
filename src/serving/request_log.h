#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/generation/call.h"
#include "api/notices.h"
#include "http/event_loop.h"
#include "http/service.h"
#include "serving/routes.h"

namespace tandem::serving {

// The client's X-Request-Id if it is fit for a log and a header, or else a new one.
std::string request_id_for(const http::Request& request);

// What is logged of a request. Of the client's own bytes, it holds only a checked id.
struct RequestRecord {
  std::string id;
  std::string owner;  // The digest of its API key.
  const Route* route = nullptr;
  http::Clock::time_point start = http::Clock::now();
  int status = 499;  // Until there is a response.
  std::string error_code;
  std::optional<api::Outcome> outcome;
  std::string details;  // More fields, each with a space before it.
  api::NoticesPtr notices = std::make_shared<api::Notices>();  // For the client.
};

void log_request(const RequestRecord& record, const http::Exchange& exchange, http::Ending ending);

}  // namespace tandem::serving
