#include "gateway/client_routes.h"

#include <algorithm>
#include <unordered_set>

#include "api/llama_cpp/routes.h"
#include "api/model_list.h"
#include "api/ollama/routes.h"
#include "gateway/relay/stats.h"
#include "gateway/relay/worker_stores.h"
#include "json/writer.h"
#include "serving/console.h"

namespace tandem::gateway {
namespace {

using serving::BodyPtr;
using serving::Handler;
using Access = serving::Route::Access;

std::string list_models(const WorkerRegistry& registry) {
  JsonWriter json;
  json.begin_object().key("object").string("list").key("data").begin_list();
  std::unordered_set<std::string_view> listed;
  for (const WorkerRegistry::WorkerPtr& worker : registry.workers()) {
    for (const ListedModel& model : worker->models()) {
      if (listed.insert(model.id).second) json.raw(model.json);
    }
  }
  for (const auto& [name, first_name] : registry.promised_models) {
    if (listed.contains(name)) continue;
    json.begin_object().key("id").string(name).key("object").string("model");
    json.key("created").integer(0).key("owned_by").string("tandem").end_object();
  }
  return json.end_list().end_object().take();
}

std::string show_model(const WorkerRegistry& registry, const std::string& name) {
  const ListedModel* entry = registry.entry_of(registry.resolve_model(name));
  if (entry == nullptr) throw no_available_worker();
  return entry->json;
}

}  // namespace

void add_client_routes(serving::Frontend& frontend, RelayHost& host, serving::WorkQueues& queues,
                       api::ChatService& chats) {
  serving::Routes& routes = frontend.routes();
  const WorkerRegistry& registry = host.registry;
  const auto check_open = [&](const http::Request& /*request*/) { frontend.check_open(); };
  const auto check_ready = [&](const http::Request& /*request*/) {
    frontend.check_open();
    // Requests for a promised model wait, and do not fail.
    if (registry.starting || (!registry.has_ready_worker() && registry.promised_models.empty())) {
      throw no_available_worker();
    }
  };
  for (const api::Endpoint& endpoint : host.options.endpoints) {
    routes.add(
        {"POST", endpoint.path, Access::client, check_open, [&](Handler& handler, BodyPtr body) {
           Relay::start(host, endpoint, handler, std::move(body));
         }});
  }
  routes.add({"GET", "/v1/models", Access::client, check_open,
              [&](Handler& handler, const BodyPtr& /*body*/) {
                api::respond_with_models(handler, list_models(registry));
              }});
  routes.add({"GET", "/v1/models/{name}", Access::client, check_open,
              [&](Handler& handler, const BodyPtr& /*body*/) {
                api::respond_with_models(handler, show_model(registry, handler.name()));
              }});
  const auto stores = std::make_shared<WorkerStores>(host.loop, registry);
  api::ollama::add_routes(
      frontend,
      {queues, chats, check_open, [&] { return list_models(registry); },
       std::bind_front(&Relay::start, std::ref(host)),
       [](serving::RequestContext& client, const std::string& /*model*/,
          api::KeepAlive keep_alive) {
         client.request.headers.emplace_back(api::KeepAlive::kHeader, keep_alive.header());
       },
       [stores] { return stores.get(); }, std::bind_front(&WorkerStores::unload, stores)});
  routes.add({"GET", api::llama_cpp::kPropsPath, Access::client, check_open,
              [&](Handler& handler, const BodyPtr& /*body*/) {
                const std::string name =
                    registry.resolve_model(handler.request().parameter("model"), api::kTextModel);
                handler.respond(200, serving::kJson,
                                api::llama_cpp::props(show_model(registry, name), ""));
              }});
  serving::add_console(routes);
  routes.add({"GET", serving::kStatsPath, Access::polled, check_open,
              [&](Handler& handler, const BodyPtr& /*body*/) {
                // If /metrics is on this port, it shows the workers' URLs to anyone already.
                gather_stats(handler, registry, !host.options.metrics_http);
              }});
  routes.add({"GET", "/health", Access::probe, check_ready, serving::report_health});
  routes.add({"GET", "/readiness", Access::probe, check_ready, serving::report_health});
  routes.add({"GET", "/liveness", Access::probe, nullptr, serving::report_health});
}

}  // namespace tandem::gateway
