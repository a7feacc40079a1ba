#include "frontend/routes.h"

#include "api/openai.h"
#include "frontend/profile_routes.h"
#include "http/message.h"

namespace tandem::frontend {
namespace {

namespace openai = api::openai;

std::string list_models(std::string_view /*input*/, const api::ServedModel& model) {
  return openai::list_models(model);
}

constexpr Route kRoutes[] = {
    {"POST", "/v1/chat/completions", &openai::chat_completion},
    {"POST", "/v1/completions", &openai::completion},
    {"GET", "/v1/models", &list_models},
    {"GET", "/v1/models/{name}", &openai::show_model},
    {"POST", "/tokenize", &openai::tokenize},
    {"POST", "/detokenize", &openai::detokenize},
    {"POST", "/start_profile", &start_profile},
    {"POST", "/stop_profile", &stop_profile},
    {"GET", "/health", Route::Probe::health},
    {"GET", "/metrics", Route::Probe::metrics},
};

}  // namespace

bool Route::takes(std::string_view request_method) const {
  return request_method == method || (request_method == "HEAD" && method == "GET");
}

std::string Route::name_in(std::string_view path) const {
  const size_t start = pattern.find('{');
  return start == std::string_view::npos ? "" : http::percent_decoded(path.substr(start));
}

const Route* find_route(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  for (const Route& route : kRoutes) {
    const std::string_view fixed = route.pattern.substr(0, route.pattern.find('{'));
    if (fixed == route.pattern ? path == fixed : path.starts_with(fixed)) return &route;
  }
  return nullptr;
}

std::string list_routes() {
  std::string list;
  for (const Route& route : kRoutes) {
    if (std::holds_alternative<Route::Profile>(route.action)) continue;
    list.append(list.empty() ? "" : ", ").append(route.pattern);
  }
  return list;
}

}  // namespace tandem::frontend
