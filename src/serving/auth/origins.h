#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "http/message.h"

namespace tandem::serving {

// The web pages, other than our own, that may call the server (CORS). By default there are none.
class AllowedOrigins {
 public:
  // Takes "*", or an origin such as "https://example.com:8443". Anything else is a UsageError.
  void add(std::string_view origin);

  [[nodiscard]] bool allow(const http::Request& request) const;

  // Adds what a browser needs in the response to `request`, if anything.
  void add_headers(const http::Request& request, http::Headers& headers) const;

 private:
  std::vector<std::string> origins_;
};

// Tells whether a page that this server did not serve made the request.
bool is_cross_origin(const http::Request& request);

// Tells whether this is a browser's CORS preflight request, which carries no key.
bool is_preflight(const http::Request& request);

}  // namespace tandem::serving
