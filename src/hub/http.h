#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tandem::hub {

// Thrown when the hub does not supply something.
class DownloadError : public Error {
 public:
  explicit DownloadError(const std::string& message, bool transient = false,
                         std::chrono::seconds retry_after = {})
      : Error(message), transient_(transient), retry_after_(retry_after) {}

  // Whether trying again may help.
  [[nodiscard]] bool transient() const { return transient_; }
  // How long the hub has asked us to wait before trying again.
  [[nodiscard]] std::chrono::seconds retry_after() const { return retry_after_; }

 private:
  bool transient_;
  std::chrono::seconds retry_after_;
};

struct Response {
  int status = 0;
  std::string host;
  std::map<std::string, std::string> headers;  // Names are in lower case.

  [[nodiscard]] std::string header(const std::string& name) const;  // Empty if absent.
};

struct Request {
  std::string url;
  std::string range{};         // A range such as "100-", or empty for the whole body.
  std::string final_header{};  // A redirect that has this header is not followed.
  int time_limit_ms = 0;       // With 0, only a stall ends the request.
  // This takes a successful response's body in pieces, and returns false once it has enough. If it
  // is empty, the request is a HEAD.
  std::function<bool(const Response&, std::string_view)> receive{};
  // This is called before each hop, with the host in lower case, and may throw.
  std::function<void(const std::string& scheme, const std::string& host, const std::string& port)>
      approve{};
};

// Follows redirects, but sends `token` only to the scheme, host and port of `origin`.
class HttpClient {
 public:
  HttpClient(const std::string& origin, std::optional<std::string> token);

  // Any status is a Response; a failure to get one is a DownloadError.
  Response send(const Request& request);

 private:
  Response send_once(const std::string& url, const Request& request);

  std::unique_ptr<void, void (*)(void*)> curl_;
  std::string origin_;
  std::optional<std::string> token_;
  std::string certificates_;
};

// Returns how long a Retry-After header, which holds seconds or a date, asks us to wait. Any other
// value gives 0.
std::chrono::seconds parse_retry_after(std::string_view value);

// Escapes all but unreserved characters and those in `keep`.
std::string url_encode(std::string_view text, std::string_view keep = "");

}  // namespace tandem::hub
