#include "api/ollama/routes.h"

#include "api/ollama/changes.h"
#include "api/ollama/embed.h"
#include "api/ollama/generation.h"
#include "api/ollama/reply.h"
#include "serving/handler.h"

namespace tandem::api::ollama {
namespace {

using serving::ResponseSink;
using Next = std::function<void(const Host& host, ResponseSink& sink)>;

// Clients turn features on by this number. That release of Ollama has all that is served here.
constexpr std::string_view kVersion = R"({"version":"0.14.0"})";

Next respond_with(std::string json) {
  return [json = std::move(json)](const Host& /*host*/, ResponseSink& sink) {
    sink.respond(200, serving::kJson, json);
  };
}

template <class Parsed>
Next start_with(Parsed parsed, void (*start)(const Host&, Parsed, ResponseSink&)) {
  return [start, request = std::make_shared<Parsed>(std::move(parsed))](const Host& host,
                                                                        ResponseSink& sink) {
    if (request->keep_alive) host.keep(sink.context(), request->served_name, *request->keep_alive);
    start(host, std::move(*request), sink);
  };
}

struct OllamaRoute {
  std::string_view method;
  std::string_view path;
  // This runs on a work queue, and what it returns on the loop.
  Next (*read)(std::string_view body, const Catalog& catalog);
};

template <bool IsChat>
Next read_generation(std::string_view body, const Catalog& catalog) {
  return start_with(read_request(body, IsChat, catalog), start_generation);
}

template <bool IsSingle>
Next read_embedding(std::string_view body, const Catalog& catalog) {
  return start_with(read_embed_request(body, IsSingle, catalog), start_embedding);
}

template <bool OnlyLoaded>
Next read_tags(std::string_view /*body*/, const Catalog& catalog) {
  return respond_with(catalog.tags(OnlyLoaded));
}

constexpr OllamaRoute kOllamaRoutes[]{
    {"POST", "/api/chat", read_generation<true>},
    {"POST", "/api/generate", read_generation<false>},
    {"POST", "/api/embed", read_embedding<false>},
    {"POST", "/api/embeddings", read_embedding<true>},
    {"GET", "/api/tags", read_tags<false>},
    {"GET", "/api/ps", read_tags<true>},
    {"GET", "/api/version",
     [](std::string_view /*body*/, const Catalog& /*catalog*/) {
       return respond_with(std::string(kVersion));
     }},
    {"POST", "/api/show",
     [](std::string_view body, const Catalog& catalog) {
       jinja::JsonReader reader = Fields::body_reader();
       Fields fields = Fields::parse(body, reader);
       return respond_with(catalog.find(model_field(fields)).show());
     }},
};

}  // namespace

void add_routes(serving::Frontend& frontend, Host host) {
  serving::Routes& routes = frontend.routes();
  routes.add_protocol(
      {[](const http::Request& request) { return request.path.starts_with("/api/"); }, error_body});
  const auto shared = std::make_shared<const Host>(std::move(host));
  for (const OllamaRoute& route : kOllamaRoutes) {
    const auto serve = [&host = *shared, shared, &route](serving::Handler& handler,
                                                         const serving::BodyPtr& body) {
      serving::TaskHandle::attach(host.queues.loop, handler)
          .offload(
              host.queues.for_body(body->text().size()), handler.context(),
              [&host, &handler, &route, body, models = host.list_models()] {
                return [&host, &handler,
                        next = route.read(body->text(), Catalog(models, host.unload != nullptr))] {
                  next(host, handler);
                };
              });
    };
    routes.add({route.method, route.path, serving::Route::Access::client, shared->check, serve});
  }
  add_change_routes(frontend, shared);
}

}  // namespace tandem::api::ollama
