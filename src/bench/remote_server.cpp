#include "bench/remote_server.h"

#include <curl/curl.h>
#include <sys/resource.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <memory>

#include "api/keep_alive.h"
#include "base/environment.h"
#include "base/error.h"
#include "http/event_splitter.h"
#include "json/value.h"

namespace tandem::bench {
namespace {

constexpr size_t kLongestLine = size_t{1} << 20;
constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 3600;  // A long prompt on a slow CPU is silent for minutes.
constexpr std::string_view kCure = "Give the address of a server of OpenAI's API.";

// One connection, which requests reuse.
class Connection {
 public:
  explicit Connection(RemoteServer server) : server_(std::move(server)) {
    // The empty Expect header stops libcurl waiting for "100 Continue" before it sends a large
    // body.
    headers_.reset(curl_slist_append(nullptr, "Content-Type: application/json"));
    curl_slist_append(headers_.get(), "Expect:");
    curl_easy_setopt(curl(), CURLOPT_HTTPHEADER, headers_.get());
    if (server_.api_key) {
      curl_easy_setopt(curl(), CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      curl_easy_setopt(curl(), CURLOPT_XOAUTH2_BEARER, server_.api_key->c_str());
    }
    if (const auto trusted = environment("SSL_CERT_FILE")) {
      curl_easy_setopt(curl(), CURLOPT_CAINFO, trusted->c_str());
    }
    curl_easy_setopt(curl(), CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl(), CURLOPT_NOPROXY, "*");  // A proxy would be measured too.
    curl_easy_setopt(curl(), CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl(), CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(curl(), CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl(), CURLOPT_LOW_SPEED_TIME, kStallSeconds);
    curl_easy_setopt(curl(), CURLOPT_ERRORBUFFER, detail_.data());
    curl_easy_setopt(curl(), CURLOPT_WRITEFUNCTION, &Connection::receive);
    curl_easy_setopt(curl(), CURLOPT_WRITEDATA, this);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  void add_header(const std::string& line) { curl_slist_append(headers_.get(), line.c_str()); }

  // Sends a GET if `body` is empty, and otherwise a POST. Passes each event's data to `on_event`,
  // and returns the rest of the reply.
  std::string request(std::string_view route, const std::string& body,
                      std::function<void(std::string_view)> on_event = {}) {
    std::string_view base = server_.url;
    if (base.ends_with('/')) base.remove_suffix(1);
    if (base.ends_with("/v1")) base.remove_suffix(3);
    curl_easy_setopt(curl(), CURLOPT_URL, fmt::format("{}/v1/{}", base, route).c_str());
    if (!body.empty()) curl_easy_setopt(curl(), CURLOPT_POSTFIELDS, body.c_str());
    on_event_ = std::move(on_event);
    unread_.clear();
    events_ = {};
    const CURLcode code = curl_easy_perform(curl());
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    if (code != CURLE_OK) {
      fail("{}: {}. Check that the server is running there.", server_.shown(),
           printable(detail_[0] != '\0' ? detail_.data() : curl_easy_strerror(code), 300));
    }
    if (status() != 200) {
      fail("{} answered /v1/{} with status {}: {}", server_.shown(), route, status(),
           printable(unread_, 400));
    }
    return std::move(unread_);
  }

 private:
  [[nodiscard]] CURL* curl() const { return curl_.get(); }

  [[nodiscard]] long status() const {
    long code = 0;
    curl_easy_getinfo(curl(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  static size_t receive(char* data, size_t /*one*/, size_t size, void* self) {
    auto& connection = *static_cast<Connection*>(self);
    try {
      connection.take({data, size});
      return size;
    } catch (const std::exception&) {
      connection.failure_ = std::current_exception();
      return 0;
    }
  }

  void take(std::string_view bytes) {
    if (on_event_ && status() == 200) {
      events_.feed(bytes, [this](std::string_view event) {
        for (const std::string_view data : http::data_lines(event)) on_event_(data);
      });
    } else {
      unread_ += bytes;
    }
    if (unread_.size() + events_.pending_bytes() > kLongestLine) {
      fail("{} sent over 1 MiB in one piece. {}", server_.shown(), kCure);
    }
  }

  RemoteServer server_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::function<void(std::string_view)> on_event_;
  http::EventSplitter events_;
  std::string unread_;
  std::exception_ptr failure_;
};

// After a space, each of these words is one token in the usual vocabularies.
std::string as_words(std::span<const TokenId> prompt) {
  static constexpr std::string_view kWords[] = {
      "the", "of",  "and", "to",   "in",   "is",   "for", "on",  "with", "as",  "it",
      "at",  "by",  "be",  "this", "that", "from", "or",  "an",  "are",  "not", "we",
      "you", "all", "can", "one",  "has",  "was",  "but", "new", "time", "more"};
  std::string text;
  for (const TokenId id : prompt) text.append(" ").append(kWords[id % std::size(kWords)]);
  return text;
}

Answer complete_remotely(Connection& connection, const RemoteServer& server,
                         const std::string& model, std::span<const TokenId> prompt,
                         int output_tokens) {
  const std::string name = server.shown();
  const auto input =
      server.text_prompts ? nlohmann::json(as_words(prompt)) : nlohmann::json(prompt);
  const std::string body = nlohmann::json{{"model", model},
                                          {"prompt", input},
                                          {"max_tokens", output_tokens},
                                          {"temperature", 0},
                                          {"ignore_eos", true},
                                          {"stream", true},
                                          {"stream_options", {{"include_usage", true}}}}
                               .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  Answer answer;
  answer.prompt_tokens = static_cast<int>(prompt.size());
  std::optional<int64_t> reported;
  bool stopped_early = false;
  answer.sent = Clock::now();
  connection.request("completions", body, [&](std::string_view data) {
    const Clock::time_point now = Clock::now();
    if (data.substr(0, 8).find("[DONE]") != std::string_view::npos) return;
    const JsonValue event = JsonValue::parse(data, name, kCure);
    if (event["error"].is_set()) fail("{} failed in a stream:{}", name, printable(data, 400));
    for (const JsonValue& choice : event["choices"].items()) {
      // Some servers end with a chunk that holds only the finish reason.
      if (std::ssize(answer.arrivals) < output_tokens) answer.arrivals.push_back(now);
      stopped_early |= choice["finish_reason"].string().value_or("length") != "length";
    }
    const JsonValue usage = event["usage"];
    if (!usage.is_set()) return;
    reported = usage["completion_tokens"].integer();
    if (const auto taken = usage["prompt_tokens"].integer(); taken && *taken < std::ssize(prompt)) {
      fail("{} took {} of a prompt's {} tokens. Give it a longer context.", name, *taken,
           prompt.size());
    }
    answer.cached_tokens = static_cast<int>(
        std::clamp<int64_t>(usage["prompt_tokens_details"]["cached_tokens"].integer().value_or(0),
                            0, answer.prompt_tokens));
  });
  answer.ended = Clock::now();
  if (answer.arrivals.empty()) fail("{} streamed no tokens. {}", name, kCure);
  const int64_t got = reported.value_or(std::ssize(answer.arrivals) - (stopped_early ? 1 : 0));
  if (got != output_tokens) {
    fail("{} gave {} of {} tokens. It must honour ignore_eos, and have room for {} tokens.", name,
         got, output_tokens, prompt.size() + output_tokens);
  }
  return answer;
}

}  // namespace

std::string RemoteServer::shown() const {
  const size_t scheme = url.find("://");
  const size_t start = scheme == std::string::npos ? 0 : scheme + 3;
  const size_t at = url.rfind('@', url.find('/', start));
  return printable(at == std::string::npos ? url : url.substr(0, start) + url.substr(at + 1));
}

std::vector<JsonValue> RemoteServer::list_models() const {
  return JsonValue::parse(Connection(*this).request("models", ""), shown(), kCure)["data"].items();
}

void RemoteServer::load(const std::string& model, std::chrono::milliseconds keep_time) const {
  const nlohmann::json body{{"model", model}, {"prompt", "Hello"}, {"max_tokens", 1}};
  Connection connection(*this);
  connection.add_header(fmt::format("{}: {}", api::KeepAlive::kHeader, keep_time.count()));
  connection.request("completions", body.dump());
}

std::string RemoteServer::find_model() const {
  const std::vector<JsonValue> models = list_models();
  const std::optional<std::string> id = models.empty() ? std::nullopt : models[0]["id"].string();
  if (!id) fail("{} lists no model. Name one with --model.", shown());
  return *id;
}

Target RemoteServer::target(const std::string& model) const {
  // Each client has a connection, and libcurl takes two more descriptors for it.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  return [server = *this, model]() -> Client {
    return [connection = std::make_shared<Connection>(server), server, model](
               std::span<const TokenId> prompt, int output_tokens) {
      return complete_remotely(*connection, server, model, prompt, output_tokens);
    };
  };
}

}  // namespace tandem::bench
