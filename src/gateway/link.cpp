#include "gateway/link.h"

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

  std::unique_ptr<Call> send(Errand errand, Listener& listener) override {
    if (errand.body && http::find_header(errand.headers, "Content-Type").empty()) {
      errand.headers.emplace_back("Content-Type", "application/json");
    }
    std::string request = client_->head(errand.body ? "POST" : "GET", errand.path, errand.headers,
                                        errand.body_bytes());
    errand.append_body(request);
    return std::make_unique<HttpCall>(client_, std::move(request), listener);
  }

 private:
  std::shared_ptr<http::Client> client_;
};

}  // namespace

size_t Errand::body_bytes() const {
  if (!body) return 0;
  return without_bom(body->text()).size() + (member.empty() ? 0 : member.size() + 1);
}

void Errand::append_body(std::string& out) const {
  if (!body) return;
  const std::string_view text = without_bom(body->text());
  if (member.empty()) {
    out += text;
    return;
  }
  const size_t inside = text.find('{') + 1;
  out.append(text.substr(0, inside)).append(member).append(",").append(text.substr(inside));
}

std::unique_ptr<Link> make_http_link(http::EventLoop& loop, const http::Url& url,
                                     const std::optional<http::TlsTrust>& trust) {
  return std::make_unique<HttpLink>(std::make_shared<http::Client>(loop, url, trust));
}

}  // namespace tandem::gateway
