#include "serving/auth/origins.h"

#include <algorithm>
#include <array>

namespace tandem::serving {

void AllowedOrigins::add(std::string_view origin) {
  const size_t scheme_end = origin.find("://");
  if (origin != "*" && (scheme_end == std::string_view::npos ||
                        origin.find_first_of("/*", scheme_end + 3) != std::string_view::npos)) {
    fail<UsageError>(
        "--allowed-origins takes '*' or origins such as https://example.com, with no path or "
        "pattern, not '{}'.",
        printable(origin));
  }
  origins_.emplace_back(origin);
}

bool AllowedOrigins::allow(const http::Request& request) const {
  const std::string_view origin = request.header("Origin");
  return !origin.empty() && std::ranges::any_of(origins_, [&](const std::string& allowed) {
    return allowed == "*" || http::equal_ignoring_case(allowed, origin);
  });
}

void AllowedOrigins::add_headers(const http::Request& request, http::Headers& headers) const {
  if (origins_.empty()) return;
  headers.emplace_back("Vary", "Origin");
  if (!allow(request)) return;
  headers.emplace_back("Access-Control-Allow-Origin", request.header("Origin"));
  if (!is_preflight(request)) {
    headers.emplace_back("Access-Control-Expose-Headers",
                         "X-Request-Id, Retry-After, X-Tandem-Ignored, X-Tandem-History");
    return;
  }
  headers.emplace_back("Access-Control-Allow-Methods", "GET, HEAD, POST, DELETE");
  headers.emplace_back("Access-Control-Max-Age", "600");
  if (const auto asked = request.header("Access-Control-Request-Headers"); !asked.empty()) {
    headers.emplace_back("Access-Control-Allow-Headers", asked);
  }
}

bool is_cross_origin(const http::Request& request) {
  const std::string_view origin = request.header("Origin");
  // No page can set this header, and it still holds behind a proxy that changes the Host.
  if (origin.empty() || request.header("Sec-Fetch-Site") == "same-origin") return false;
  return std::ranges::none_of(std::array{"http://", "https://"}, [&](const char* scheme) {
    return http::equal_ignoring_case(origin, scheme + std::string(request.header("Host")));
  });
}

bool is_preflight(const http::Request& request) {
  return request.method == "OPTIONS" && !request.header("Origin").empty() &&
         !request.header("Access-Control-Request-Method").empty();
}

}  // namespace tandem::serving
