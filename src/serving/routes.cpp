#include "serving/routes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include "serving/errors.h"

namespace tandem::serving {
namespace {

std::optional<std::vector<std::string>> match(std::string_view pattern, std::string_view path) {
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  if (pattern.starts_with("/v1/") && !path.starts_with("/v1/")) pattern.remove_prefix(3);
  std::vector<std::string> ids;
  for (size_t brace = 0; (brace = pattern.find('{')) != std::string_view::npos;) {
    if (!path.starts_with(pattern.substr(0, brace))) return std::nullopt;
    path.remove_prefix(brace);
    const std::string_view id =
        pattern.substr(brace) == "{name}" ? path : path.substr(0, path.find('/'));
    ids.push_back(http::percent_decoded(id));
    path.remove_prefix(id.size());
    pattern.remove_prefix(pattern.find('}') + 1);
  }
  return path == pattern ? std::optional(std::move(ids)) : std::nullopt;
}

}  // namespace

bool Route::takes(std::string_view request_method) const {
  return request_method == method || (request_method == "HEAD" && method == "GET");
}

std::vector<std::string> Route::ids_in(std::string_view path) const {
  return *match(pattern, path);
}

const Route* Routes::find(const http::Request& request) const {
  const Route* found = nullptr;
  for (const Route& route : routes_) {
    if (!match(route.pattern, request.path)) continue;
    if (route.takes(request.method)) return &route;
    found = &route;
  }
  return found;
}

std::string Routes::error_body(const http::Request& request, const http::StatusError& error) const {
  for (const Protocol& protocol : protocols_) {
    if (protocol.is_spoken_in(request)) return protocol.error_body(error);
  }
  return error_json(error);
}

std::string Routes::patterns(std::string_view prefix) const {
  std::vector<std::string_view> list;
  for (const Route& route : routes_) {
    if (route.pattern.starts_with("/console/") || !route.pattern.starts_with(prefix)) continue;
    if (std::ranges::count(list, route.pattern) == 0) list.push_back(route.pattern);
  }
  return fmt::to_string(fmt::join(list, ", "));
}

std::string Routes::methods(std::string_view pattern) const {
  std::vector<std::string_view> list;
  for (const Route& route : routes_) {
    if (route.pattern != pattern) continue;
    list.push_back(route.method);
    if (route.takes("HEAD")) list.emplace_back("HEAD");
  }
  return fmt::to_string(fmt::join(list, ", "));
}

}  // namespace tandem::serving
