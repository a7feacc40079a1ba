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
    probe,   // The route needs no key, and is served before any body or limit on connections.
    client,  // The route needs a client's key.
    polled,  // The route needs a client's key, and is polled so often that a success is not logged.
    open,    // The route needs no key, and is polled.
    own,     // The route's `check` decides.
  };
  // Responds, or gives the handler a task that will. What either throws becomes the response.
  using Serve = std::function<void(Handler& handler, BodyPtr body)>;
  // A check may refuse a request before its body is read.
  using Check = std::function<void(const http::Request& request)>;

  std::string_view method;
  // A final "{name}" matches the rest of a path, and any other word in braces matches one segment.
  // A path may leave out the "/v1" at the start.
  std::string_view pattern;
  Access access;
  Check check;  // This may be empty.
  Serve serve;
  http::Headers headers{};  // Each of its responses gets these.

  [[nodiscard]] bool takes(std::string_view request_method) const;
  [[nodiscard]] bool is_routine() const {
    return access != Access::client && access != Access::own;
  }

  // Returns the decoded values of the words in braces, for a path that matches.
  [[nodiscard]] std::vector<std::string> ids_in(std::string_view path) const;
};

// An API whose clients expect errors in a form of their own.
struct Protocol {
  bool (*is_spoken_in)(const http::Request& request);
  std::string (*error_body)(const http::StatusError& error);
};

class Routes {
 public:
  // Routes may be added only before the first request.
  void add(Route route) { routes_.push_back(std::move(route)); }

  void add_protocol(Protocol protocol) { protocols_.push_back(protocol); }
  // Writes an error as the request's protocol does, or else in the usual form.
  [[nodiscard]] std::string error_body(const http::Request& request,
                                       const http::StatusError& error) const;
  // Returns the route with this path and method, else one with this path, else null.
  [[nodiscard]] const Route* find(const http::Request& request) const;

  // These two list the routes' patterns and one pattern's methods, for a message or a header.
  [[nodiscard]] std::string patterns(std::string_view prefix = "") const;
  [[nodiscard]] std::string methods(std::string_view pattern) const;

  // If this is set and returns true, it has attached a task that calls Handler::serve() later.
  std::function<bool(Handler& handler, const BodyPtr& body)> delay;

 private:
  std::vector<Route> routes_;
  std::vector<Protocol> protocols_;
};

}  // namespace tandem::serving
