#include "gateway/backends/link.h"

#include <fmt/ranges.h>

#include "base/files.h"

namespace tandem::gateway {
namespace {

class HttpCall final : public Link::Call {
 public:
  HttpCall(std::shared_ptr<http::Client> client, std::string request, Link::Listener& listener)
      : transfer_(std::move(client), std::move(request), listener) {}

  void pause() override { transfer_.pause(); }
  void resume() override { transfer_.resume(); }

 private:
  http::Transfer transfer_;
};

class HttpLink final : public Link {
 public:
  explicit HttpLink(std::shared_ptr<http::Client> client) : client_(std::move(client)) {}

  [[nodiscard]] http::EventLoop& loop() const override { return client_->loop(); }
  [[nodiscard]] std::string pages_url() const override { return client_->url().text(); }

  std::unique_ptr<Call> send(UpstreamRequest upstream, Listener& listener) override {
    if (upstream.body && http::find_header(upstream.headers, "Content-Type").empty()) {
      upstream.headers.emplace_back("Content-Type", "application/json");
    }
    std::string request = upstream.whole_body();
    request.insert(0, client_->head(upstream.body ? "POST" : "GET", upstream.path, upstream.headers,
                                    request.size()));
    return std::make_unique<HttpCall>(client_, std::move(request), listener);
  }

 private:
  std::shared_ptr<http::Client> client_;
};

}  // namespace

std::string UpstreamRequest::whole_body() const {
  if (!body) return "";
  constexpr std::string_view kSpace = " \t\r\n";
  const std::string_view text = without_bom(body->text());
  const size_t last = text.find_last_not_of(kSpace);
  // A body that does not end with a brace is sent unchanged, for the worker to refuse.
  if (members.empty() || last == std::string_view::npos || text[last] != '}')
    return std::string(text);
  const std::string_view before = text.substr(0, last);
  const bool is_empty = before.substr(0, before.find_last_not_of(kSpace) + 1).ends_with('{');
  return fmt::format("{}{}{}{}", before, is_empty ? "" : ",", fmt::join(members, ","),
                     text.substr(last));
}

std::unique_ptr<Link> make_http_link(http::EventLoop& loop, const http::Url& url,
                                     const std::optional<http::TlsTrust>& trust) {
  return std::make_unique<HttpLink>(std::make_shared<http::Client>(loop, url, trust));
}

}  // namespace tandem::gateway
