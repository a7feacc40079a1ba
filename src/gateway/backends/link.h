#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "http/transfer.h"
#include "serving/routes.h"

namespace tandem::gateway {

inline constexpr std::string_view kModelsPath = "/v1/models";

// A request to a worker, in the terms of the HTTP API.
struct UpstreamRequest {
  std::string_view path;
  http::Headers headers;
  serving::BodyPtr body;  // This is null for a GET.
  // These go last into the body's object, where they overrule any of the same name.
  std::vector<std::string> members;
  std::string owner;  // This is the owner of the client's request, if there is one.

  // Returns the body with the members added. It is empty for a GET.
  [[nodiscard]] std::string whole_body() const;
};

// A link sends requests to one worker, whatever protocol that speaks. It belongs to the loop's
// thread.
class Link {
 public:
  using Listener = http::Transfer::Listener;

  // A call has the same contract as an http::Transfer, and may outlive its link.
  class Call {
   public:
    virtual ~Call() = default;
    virtual void pause() = 0;
    virtual void resume() = 0;
  };

  virtual ~Link() = default;

  [[nodiscard]] virtual http::EventLoop& loop() const = 0;
  [[nodiscard]] virtual std::unique_ptr<Call> send(UpstreamRequest upstream,
                                                   Listener& listener) = 0;

  // Returns the URL at which a decode worker would ask this worker for KV pages.
  [[nodiscard]] virtual std::string pages_url() const = 0;
};

// An https URL needs `trust`.
std::unique_ptr<Link> make_http_link(http::EventLoop& loop, const http::Url& url,
                                     const std::optional<http::TlsTrust>& trust);

}  // namespace tandem::gateway
