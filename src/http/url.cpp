#include "http/url.h"

#include <curl/curl.h>

#include <memory>

#include "base/error.h"

namespace tandem::http {
namespace {

constexpr size_t kMostBytes = 2048;

}  // namespace

Url Url::parse(std::string_view text) {
  // These parts may hold a secret, so the message does not repeat them.
  if (text.find_first_of("@?#") != std::string_view::npos) {
    fail<RequestError>("a server's URL cannot have a user, a query or a fragment. Leave them out.");
  }
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (!(text.starts_with("http://") || text.starts_with("https://")) ||
      printable(text, kMostBytes) != text ||
      curl_url_set(parsed.get(), CURLUPART_URL, std::string(text).c_str(), 0) != CURLUE_OK) {
    fail<RequestError>("'{}' is not an HTTP URL. Write it as http://HOST:PORT or https://HOST.",
                       printable(text));
  }
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(parsed.get(), which, &value, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(value, curl_free);
    return std::string(value != nullptr ? value : "");
  };
  Url url{text.starts_with("https"), part(CURLUPART_HOST), std::stoi(part(CURLUPART_PORT)),
          part(CURLUPART_PATH)};
  if (url.host.starts_with('[')) url.host = url.host.substr(1, url.host.size() - 2);
  while (url.path.ends_with('/')) url.path.pop_back();
  return url;
}

std::string Url::authority() const {
  const std::string whole = authority_with_port();
  return port == (tls ? 443 : 80) ? whole.substr(0, whole.rfind(':')) : whole;
}

std::string Url::authority_with_port() const {
  return fmt::format("{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]", port);
}

std::string Url::text() const { return (tls ? "https://" : "http://") + authority() + path; }

}  // namespace tandem::http
