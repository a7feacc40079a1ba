#include "serving/request_context.h"

#include <algorithm>
#include <charconv>

namespace tandem::serving {
namespace {

constexpr std::string_view kShareHeader = "X-Tandem-Share";
constexpr size_t kMostTraceBytes = 512;  // This is the limit in W3C's Trace Context.

// A value that gRPC or a worker cannot carry would count as the worker's failure.
bool can_be_carried(std::string_view value) {
  return !value.empty() && value.size() <= kMostTraceBytes &&
         std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace

Report::~Report() {
  if (!account) return;
  account->settle(outcome ? outcome->prompt_tokens : 0, outcome ? outcome->output_tokens : 0,
                  http::Clock::now());
}

http::Headers RequestContext::onward_headers(bool to_tandem) const {
  http::Headers headers{{"X-Request-Id", id}};
  if (span) headers.emplace_back("traceparent", span->traceparent());
  for (const std::string_view name : {"traceparent", "tracestate"}) {
    if (http::find_header(headers, name).empty() && can_be_carried(request.header(name)))
      headers.emplace_back(name, request.header(name));
  }
  if (to_tandem && share != Share())
    headers.emplace_back(kShareHeader, fmt::format("{:x} {}", share.key, share.priority));
  return headers;
}

std::optional<Share> forwarded_share(const http::Request& request) {
  const std::string_view text = request.header(kShareHeader);
  Share share{0, 0};
  const char* const space = std::from_chars(text.begin(), text.end(), share.key, 16).ptr;
  if (space != text.end()) std::from_chars(space + 1, text.end(), share.priority);
  if (share.priority < 1 || share.priority > Share::kMostPriority) return std::nullopt;
  return share;
}

}  // namespace tandem::serving
