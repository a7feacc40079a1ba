#include "gateway/options.h"

#include <algorithm>
#include <cmath>

namespace tandem::gateway {
namespace {

constexpr size_t kSchemeSize = 4;  // "http" and "grpc" have the same length.

http::Url grpc_address(std::string_view url) {
  try {
    http::Url address = http::Url::parse("http" + std::string(url.substr(kSchemeSize)));
    const bool has_port =
        url.find(fmt::format(":{}", address.port), url.rfind(']') + 1) != std::string_view::npos;
    if (has_port && address.path.empty()) return address;
  } catch (const RequestError&) {  // NOLINT(bugprone-empty-catch): its message speaks of HTTP.
  }
  fail<RequestError>("a gRPC worker's URL is grpc://HOST:PORT or grpcs://HOST:PORT, and no more.");
}

}  // namespace

WorkerSpec WorkerSpec::make(std::string_view url, bool hosted, std::string api_key, Role role) {
  if (hosted && role != Role::regular) {
    fail<RequestError>("a hosted API cannot be a {} worker. Use `tandem serve --role`.",
                       role_name(role));
  }
  if (!http::is_visible_ascii(api_key)) {
    fail<RequestError>("a worker's key must be printable ASCII, with no spaces.");
  }
  if (url.starts_with("grpc://") || url.starts_with("grpcs://")) {
    const http::Url address = grpc_address(url);
    if (hosted) fail<RequestError>("a hosted API needs an HTTP URL. Write it as https://HOST.");
    return {address, hosted, std::move(api_key), role, true};
  }
  WorkerSpec spec{http::Url::parse(url), hosted, std::move(api_key), role};
  constexpr std::string_view kVersion = "/v1";
  std::string& path = spec.url.path;
  if (path.ends_with(kVersion)) path.resize(path.size() - kVersion.size());
  return spec;
}

std::string WorkerSpec::text() const {
  return grpc ? (url.tls ? "grpcs://" : "grpc://") + url.authority_with_port() : url.text();
}

Clock::duration RetryOptions::delay(int retry, double chance) const {
  const double usual =
      std::min(static_cast<double>(first_delay.count()) * std::pow(multiplier, retry),
               static_cast<double>(longest_delay.count()));
  return Clock::duration(std::llround(usual * (1 + jitter * (2 * chance - 1))));
}

}  // namespace tandem::gateway
