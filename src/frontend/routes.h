#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "api/call.h"
#include "api/served_model.h"

namespace tandem {
class Profiler;
}

namespace tandem::frontend {

struct Route {
  // Needs no key and no model.
  enum class Probe : uint8_t { health, metrics };
  // Returns a JSON body. A POST route is given the request's body, on a worker thread. A GET route
  // is given the rest of its path, and must be quick.
  using Answer = std::string (*)(std::string_view input, const api::ServedModel& model);
  using Generate = api::Call (*)(std::string_view body, const api::ServedModel& model,
                                 std::string_view request_id);
  // As Answer, for a POST route that exists only with a profiler.
  using Profile = std::string (*)(std::string_view body, Profiler& profiler);

  std::string_view method;
  std::string_view pattern;  // A final "{name}" matches the rest of a path.
  std::variant<Probe, Answer, Generate, Profile> action;

  [[nodiscard]] bool takes(std::string_view request_method) const;

  // What "{name}" stands for in a path that matches, decoded.
  [[nodiscard]] std::string name_in(std::string_view path) const;
};

// Null if there is none.
const Route* find_route(std::string_view path);

// Their patterns, for a message.
std::string list_routes();

}  // namespace tandem::frontend
