#include "gateway/options.h"

#include <algorithm>
#include <cmath>

namespace tandem::gateway {

WorkerSpec WorkerSpec::make(std::string_view url, bool hosted, std::string api_key, Role role) {
  if (hosted && role != Role::regular) {
    fail<RequestError>("a hosted API cannot be a {} worker. Use `tandem serve --role`.",
                       role_name(role));
  }
  if (!http::is_visible_ascii(api_key)) {
    fail<RequestError>("a worker's key must be printable ASCII, with no spaces.");
  }
  WorkerSpec spec{http::Url::parse(url), hosted, std::move(api_key), role};
  constexpr std::string_view kVersion = "/v1";
  std::string& path = spec.url.path;
  if (path.ends_with(kVersion)) path.resize(path.size() - kVersion.size());
  return spec;
}

Clock::duration RetryOptions::delay(int retry, double chance) const {
  const double usual =
      std::min(static_cast<double>(first_delay.count()) * std::pow(multiplier, retry),
               static_cast<double>(longest_delay.count()));
  return Clock::duration(std::llround(usual * (1 + jitter * (2 * chance - 1))));
}

}  // namespace tandem::gateway
