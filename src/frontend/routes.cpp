#include "frontend/routes.h"

#include <fmt/format.h>

#include <algorithm>

namespace tandem::frontend {

bool Route::takes(std::string_view request_method) const {
  return request_method == method || (request_method == "HEAD" && method == "GET");
}

std::string Route::name_in(std::string_view path) const {
  const size_t start = pattern.find('{');
  return start == std::string_view::npos ? "" : http::percent_decoded(path.substr(start));
}

const Route* Routes::find(const http::Request& request) const {
  std::string_view path = request.path;
  if (path.ends_with('/')) path.remove_suffix(1);
  const Route* found = nullptr;
  for (const Route& route : routes_) {
    const std::string_view fixed = route.pattern.substr(0, route.pattern.find('{'));
    if (fixed == route.pattern ? path != fixed : !path.starts_with(fixed)) continue;
    if (route.takes(request.method)) return &route;
    found = &route;
  }
  return found;
}

std::string Routes::patterns() const {
  std::vector<std::string_view> list;
  for (const Route& route : routes_) {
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

}  // namespace tandem::frontend
