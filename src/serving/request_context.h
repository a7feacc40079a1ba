#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "http/event_loop.h"
#include "http/message.h"
#include "serving/auth/tenant.h"
#include "serving/notices.h"

namespace tandem::serving {

struct Route;

// A generation's token counts and ending, for its usage and its log line.
struct Outcome {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t output_tokens = 0;
  int64_t reasoning_tokens = 0;  // These are among the output tokens.
  std::string finish_reason;     // The last choice to end sets it.
};

// The context says who sent a request, and what its log line will say. Work that outlives its
// client keeps a copy.
struct RequestContext {
  http::Request request;
  std::string id;
  // This is the digest of the client's API key, or empty on a server without keys.
  std::string owner;
  Tenant tenant{""};
  const Route* route = nullptr;
  // The notices that are here when the response begins go into its headers.
  NoticesPtr notices = std::make_shared<Notices>();

  // The log line is made from the members below, which must hold none of the client's own bytes.
  http::Clock::time_point start = http::Clock::now();
  int status = 499;  // This stands for a client that left before the response began.
  std::string error_code;
  std::optional<Outcome> outcome;
  std::string details;  // This has more fields, each with a space before it.
};

}  // namespace tandem::serving
