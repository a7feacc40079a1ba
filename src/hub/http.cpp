#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <exception>
#include <filesystem>

#include "base/environment.h"
#include "hub/environment.h"
#include "hub/model_id.h"

namespace tandem::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr size_t kMaxHeaders = 256;

struct Origin {
  std::string scheme;
  std::string host;
  std::string port;

  [[nodiscard]] std::string text() const { return fmt::format("{}://{}:{}", scheme, host, port); }
};

class Url {
 public:
  explicit Url(const std::string& text) { go_to(text); }

  // `location` may be relative.
  void go_to(const std::string& location) {
    const CURLUcode code = curl_url_set(url_.get(), CURLUPART_URL, location.c_str(), 0);
    if (code == CURLUE_OK) return;
    throw DownloadError(fmt::format("an address of the hub's is unusable ({}). Check HF_ENDPOINT.",
                                    curl_url_strerror(code)));
  }

  [[nodiscard]] std::string part(CURLUPart which, unsigned flags = 0) const {
    char* text = nullptr;
    curl_url_get(url_.get(), which, &text, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return text != nullptr ? text : "";
  }

  [[nodiscard]] Origin origin() const {
    return {part(CURLUPART_SCHEME), lower_case(part(CURLUPART_HOST)),
            part(CURLUPART_PORT, CURLU_DEFAULT_PORT)};
  }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> url_{curl_url(), curl_url_cleanup};
};

// The state that libcurl's callbacks share. No exception may cross libcurl, so one is stored in
// `failure`.
struct Transfer {
  CURL* curl;
  const Request& request;
  Response response{};
  bool stopped = false;
  std::exception_ptr failure = nullptr;

  void read_status() {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    response.status = static_cast<int>(status);
  }
};

size_t on_header(char* data, size_t /*one*/, size_t size, void* context) {
  auto& headers = static_cast<Transfer*>(context)->response.headers;
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) headers.clear();
  const size_t colon = line.find(':');
  if (colon != std::string_view::npos && headers.size() < kMaxHeaders) {
    std::string value(line.substr(colon + 1));
    value.erase(0, value.find_first_not_of(" \t"));
    value.erase(value.find_last_not_of(" \t\r\n") + 1);
    headers[lower_case(line.substr(0, colon))] = value;
  }
  return size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  transfer.read_status();
  try {
    // The body of a redirect or an error is of no use, and might never end.
    transfer.stopped = transfer.response.status / 100 != 2 ||
                       !transfer.request.receive(transfer.response, {data, size});
  } catch (...) {
    transfer.failure = std::current_exception();
    transfer.stopped = true;
  }
  return transfer.stopped ? CURL_WRITEFUNC_ERROR : size;
}

void set_trust(CURL* curl, std::string& certificates) {
  if (!certificates.empty()) {
    curl_blob blob{certificates.data(), certificates.size(), CURL_BLOB_NOCOPY};
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO_BLOB, &blob);
  }
  for (const char* name : {"SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"}) {
    const std::optional<std::string> folder = environment(name);
    std::error_code ignored;
    if (!folder || !std::filesystem::is_directory(*folder, ignored)) continue;
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder->c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, folder->c_str());
  }
}

[[noreturn]] void fail_transfer(CURLcode code, const std::string& host, std::string_view detail) {
  const bool distrusted =
      code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
  const bool lasting = distrusted || code == CURLE_UNSUPPORTED_PROTOCOL ||
                       code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY;
  throw DownloadError(
      fmt::format("{}{}. {}", host.empty() ? "" : host + ": ",
                  printable(detail.empty() ? curl_easy_strerror(code) : detail, 200),
                  distrusted ? "Set SSL_CERT_FILE to your network's CA certificate."
                             : "Check the network, HTTPS_PROXY and HF_ENDPOINT, and try again."),
      !lasting);
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(const std::string& origin, std::optional<std::string> token)
    : curl_(curl_easy_init(), curl_easy_cleanup),
      origin_(Url(origin).origin().text()),
      token_(std::move(token)),
      certificates_(trusted_certificates()) {
  if (!curl_) fail("libcurl failed to start.");
}

Response HttpClient::send(const Request& request) {
  Url url(request.url);
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    Response response = send_once(url.part(CURLUPART_URL), request);
    const std::string location = response.header("location");
    if (response.status / 100 != 3 || location.empty() ||
        response.headers.contains(request.final_header)) {
      return response;
    }
    const bool was_protected = url.origin().scheme == "https";
    url.go_to(location);
    if (was_protected && url.origin().scheme != "https") {
      throw DownloadError(fmt::format(
          "{} redirects from HTTPS to an unprotected address. Check HF_ENDPOINT.", response.host));
    }
  }
  throw DownloadError(
      fmt::format("the hub redirects more than {} times. Check HF_ENDPOINT.", kMaxRedirects));
}

Response HttpClient::send_once(const std::string& url, const Request& request) {
  CURL* curl = curl_.get();
  const Origin origin = Url(url).origin();
  if (request.approve) request.approve(origin.scheme, origin.host, origin.port);
  Transfer transfer{curl, request};
  transfer.response.host = printable(origin.host);
  std::array<char, CURL_ERROR_SIZE> detail{};

  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "tandem");
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.receive ? 0L : 1L);
  if (!request.range.empty()) curl_easy_setopt(curl, CURLOPT_RANGE, request.range.c_str());
  if (token_ && origin.text() == origin_) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_->c_str());
  }
  // libcurl reads every proxy variable by itself, except this one in upper case.
  const std::optional<std::string> proxy = environment("HTTP_PROXY");
  if (proxy && origin.scheme == "http" && !environment("http_proxy")) {
    curl_easy_setopt(curl, CURLOPT_PROXY, proxy->c_str());
  }
  set_trust(curl, certificates_);

  const long stall = stall_seconds();
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  // Otherwise a silent DNS server outlasts the time limit.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, std::min(stall, 10L));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, static_cast<long>(request.time_limit_ms));
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 18);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);

  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK && !transfer.stopped) {
    fail_transfer(code, transfer.response.host, detail.data());
  }
  transfer.read_status();
  return std::move(transfer.response);
}

std::chrono::seconds parse_retry_after(std::string_view value) {
  uint32_t seconds = 0;
  const char* const last = value.end();
  const auto [end, error] = std::from_chars(value.begin(), last, seconds);
  if (error == std::errc::result_out_of_range) return std::chrono::seconds(UINT32_MAX);
  if (end == last || *end == '.')
    return std::chrono::seconds(int64_t{seconds} + (end == last ? 0 : 1));
  const int64_t date = curl_getdate(std::string(value).c_str(), nullptr);
  return std::chrono::seconds(std::max<int64_t>(date - std::time(nullptr), 0));
}

std::string url_encode(std::string_view text, std::string_view keep) {
  std::string encoded;
  for (const char byte : text) {
    const bool plain = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
                       (byte >= '0' && byte <= '9') ||
                       std::string_view("-._~").find(byte) != std::string_view::npos ||
                       keep.find(byte) != std::string_view::npos;
    encoded += plain ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<uint8_t>(byte));
  }
  return encoded;
}

}  // namespace tandem::hub
