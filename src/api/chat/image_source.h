#pragma once

#include <chrono>
#include <span>
#include <string>
#include <string_view>

namespace tandem::api {

// Returns the bytes of a data URL or of bare base64, or else fetches them by `deadline`. Each of
// `hosts` is HOST or HOST:PORT in lower case, and no other is contacted, even after a redirect. A
// fault is a RequestError about `name`.
std::string read_image_url(std::string_view url, std::span<const std::string> hosts,
                           std::chrono::steady_clock::time_point deadline, std::string_view name);

}  // namespace tandem::api
