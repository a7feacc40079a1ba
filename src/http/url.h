#pragma once

#include <string>
#include <string_view>

namespace tandem::http {

// The address of a server.
struct Url {
  bool tls = false;
  std::string host;  // An IPv6 address has no brackets.
  int port = 0;
  std::string path;  // This prefixes every request's path, and does not end in a slash.

  // Takes http and https, with no user, query or fragment. Anything else is a RequestError.
  static Url parse(std::string_view text);

  [[nodiscard]] std::string authority() const;
  [[nodiscard]] std::string authority_with_port() const;
  [[nodiscard]] std::string text() const;
};

}  // namespace tandem::http
