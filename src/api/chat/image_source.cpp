#include "api/chat/image_source.h"

#include <algorithm>

#include "hub/http.h"
#include "hub/model_id.h"
#include "text/tokenizer/base64.h"
#include "vision/prompt_image.h"

namespace tandem::api {
namespace {

using Clock = std::chrono::steady_clock;

std::string from_base64(std::string_view text, std::string_view name) {
  // Clients may wrap the lines, or use the alphabet for URLs.
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == '\n' || c == '\r' || c == ' '; });
  vision::ImageFile::check_size(digits.size() / 4 * 3 - std::min<size_t>(digits.size() / 4, 2),
                                name);
  std::ranges::replace(digits, '-', '+');
  std::ranges::replace(digits, '_', '/');
  std::optional<std::string> bytes = decode_base64(digits);
  if (!bytes) {
    fail<RequestError>("{} is not base64. Send it as data:image/png;base64, and then its digits.",
                       name);
  }
  return std::move(*bytes);
}

void require_listed(std::span<const std::string> hosts, const std::string& scheme,
                    const std::string& host, const std::string& port, std::string_view name) {
  if (scheme != "http" && scheme != "https")
    fail<RequestError>("{} is neither an HTTP URL nor a data URL. Send it as a data URL.", name);
  // A host that is listed without a port may have other services on its other ports.
  const std::string with_port = fmt::format("{}:{}", host, port);
  const std::string& usual = port == (scheme == "http" ? "80" : "443") ? host : with_port;
  if (std::ranges::count(hosts, usual) + std::ranges::count(hosts, with_port) > 0) return;
  fail<RequestError>(
      "{} lies at {}, from which this server fetches nothing. Send it as a data URL, or list that "
      "host in --allowed-media-domains.",
      name, printable(usual));
}

std::string fetch(std::string_view url, std::span<const std::string> hosts,
                  Clock::time_point deadline, std::string_view name) {
  std::string bytes;
  hub::Request request{std::string(url)};
  request.receive = [&](const hub::Response& /*response*/, std::string_view piece) {
    vision::ImageFile::check_size(bytes.size() + piece.size(), name);
    bytes += piece;
    return true;
  };
  request.approve = [&](const std::string& scheme, const std::string& host,
                        const std::string& port) {
    require_listed(hosts, scheme, host, port, name);
    const auto left =
        std::chrono::duration_cast<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) throw hub::DownloadError("too late");
    request.time_limit_ms = static_cast<int>(left.count());
  };
  try {
    const int status = hub::HttpClient(request.url, std::nullopt).send(request).status;
    if (status == 200) return bytes;
    fail<RequestError>("{} cannot be fetched: its host answered {}. Send it as a data URL.", name,
                       status);
  } catch (const hub::DownloadError&) {
    fail<RequestError>(
        "{} cannot be fetched: its URL is malformed, or its host failed or was too slow. Send it "
        "as a data URL.",
        name);
  }
}

}  // namespace

std::string read_image_url(std::string_view url, std::span<const std::string> hosts,
                           Clock::time_point deadline, std::string_view name) {
  const std::string start = hub::lower_case(url.substr(0, 16));
  if (start.starts_with("data:")) return from_base64(url.substr(url.find(',') + 1), name);
  if (start.find(':') == std::string::npos) return from_base64(url, name);
  return fetch(url, hosts, deadline, name);
}

}  // namespace tandem::api
