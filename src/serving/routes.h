#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "http/message.h"

namespace tandem::serving {

class Handler;

using BodyPtr = std::shared_ptr<const http::Body>;

struct Route {
  enum class Access : uint8_t {
    probe,   // Needs no key, and is served before any body or limit on connections.
    client,  // Needs a client's key.
    polled,  // The same, but a gateway asks so often that a success is not worth a log line.
    own,     // `check` decides.
  };
  // Responds, or gives the handler a task that will. What either throws becomes the response.
  using Serve = std::function<void(Handler& handler, BodyPtr body)>;
  // May refuse a request before its body is read.
  using Check = std::function<void(const http::Request& request)>;

  std::string_view method;
  // A final "{name}" matches the rest of a path, and any other word in braces one part of it.
  std::string_view pattern;
  Access access;
  Check check;  // May be empty.
  Serve serve;
  // NOLINTNEXTLINE(readability-redundant-member-init): lets initialisers leave it out.
  http::Headers headers{};  // Each of its responses gets these.

  [[nodiscard]] bool takes(std::string_view request_method) const;

  // What the words in braces stand for in a path that matches, decoded.
  [[nodiscard]] std::vector<std::string> ids_in(std::string_view path) const;
};

// An API whose clients expect errors in a form of their own.
struct Protocol {
  bool (*is_spoken_in)(const http::Request& request);
  std::string (*error_body)(const http::StatusError& error);
};

class Routes {
 public:
  // Only before the first request.
  void add(Route route) { routes_.push_back(std::move(route)); }

  void add_protocol(Protocol protocol) { protocols_.push_back(protocol); }
  // Writes an error as the request's protocol does, or else in the usual form.
  [[nodiscard]] std::string error_body(const http::Request& request,
                                       const http::StatusError& error) const;
  // The one with this path and method, else one with this path, else null.
  [[nodiscard]] const Route* find(const http::Request& request) const;

  // Each for a message or a header.
  [[nodiscard]] std::string patterns() const;
  [[nodiscard]] std::string methods(std::string_view pattern) const;

 private:
  std::vector<Route> routes_;
  std::vector<Protocol> protocols_;
};

}  // namespace tandem::serving
