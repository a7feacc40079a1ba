#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/fair_share.h"
#include "base/log_record.h"
#include "http/event_loop.h"
#include "http/message.h"
#include "serving/auth/account.h"
#include "serving/auth/tenant.h"
#include "serving/notices.h"
#include "tracing/span.h"

namespace tandem::serving {

struct Route;

// A generation's token counts and ending, for its usage and its log line.
struct Outcome {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t output_tokens = 0;
  int64_t reasoning_tokens = 0;  // These are among the output tokens.
  std::string finish_reason;     // The last choice to end sets it.
  bool is_estimate = false;      // The worker gave a gateway no counts.
};

// What the work on a request did, for its log line, its span and its key's account. It holds none
// of the client's own bytes. The account is charged when the last of that work lets go of it.
struct Report {
  Report() = default;
  ~Report();
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;

  std::string_view operation;  // This is OpenTelemetry's word for it, such as "chat".
  std::string model;
  std::optional<Outcome> outcome;
  log::Fields details;
  std::shared_ptr<Account> account;
};

// The context says who sent a request, and what its log line will say. Work that outlives its
// client keeps a copy.
struct RequestContext {
  // Returns the headers that tie a request to another server to this one. Only tandem gets the
  // share.
  [[nodiscard]] http::Headers onward_headers(bool to_tandem) const;

  http::Request request;
  std::string id;
  // This is the digest of the client's API key, or empty on a server without keys.
  std::string owner;
  Tenant tenant{""};
  Share share;
  std::string key_name;
  std::optional<tracing::SpanContext> span;
  const Route* route = nullptr;
  // The notices that are here when the response begins go into its headers.
  NoticesPtr notices = std::make_shared<Notices>();

  // The log line is made from the members below, which must hold none of the client's own bytes.
  http::Clock::time_point start = http::Clock::now();
  int status = 499;  // This stands for a client that left before the response began.
  std::string error_code;
  std::shared_ptr<Report> report = std::make_shared<Report>();
};

// Reads the share that a gateway has passed on.
std::optional<Share> forwarded_share(const http::Request& request);

}  // namespace tandem::serving
