#include "gateway/admin_routes.h"

#include <algorithm>

#include "gateway/relay/fan_out.h"
#include "json/writer.h"
#include "serving/handler.h"

namespace tandem::gateway {
namespace {

using serving::BodyPtr;
using serving::Handler;
using serving::kJson;

void write_worker(const Worker& worker, JsonWriter& json) {
  json.begin_object().key("id").string(worker.id()).key("url").string(worker.url());
  json.key("connection_mode").string(worker.spec().grpc ? "grpc" : "http");
  json.key("worker_type").string(role_name(worker.spec().role)).key("runtime_type");
  json.string(worker.spec().hosted ? "external" : worker.can_resume() ? "tandem" : "generic");
  json.key("model_id").string(worker.models().empty() ? "unknown" : worker.models().front().id);
  json.key("models").begin_list();
  for (const ListedModel& model : worker.models()) json.string(model.id);
  json.end_list().key("is_healthy").boolean(worker.health() == Worker::Health::ready);
  json.key("status").string(worker.status()).key("load").integer(worker.load);
  json.key("circuit").string(worker.breaker().closed() ? "closed" : "open");
  if (!worker.fault().empty()) json.key("fault").string(worker.fault());
  json.end_object();
}

void list_workers(Handler& handler, const WorkerRegistry& registry) {
  JsonWriter json;
  json.begin_object().key("workers").begin_list();
  for (const WorkerRegistry::WorkerPtr& worker : registry.workers()) write_worker(*worker, json);
  json.end_list().key("total").integer(std::ssize(registry.workers()));
  handler.respond(200, kJson, json.end_object().take());
}

void accept(Handler& handler, const std::string& id, http::Headers headers = {}) {
  JsonWriter json;
  json.begin_object().key("status").string("accepted").key("worker_id").string(id);
  handler.respond(202, kJson, json.end_object().take(), std::move(headers));
}

void add_worker(Handler& handler, api::Fields fields, WorkerRegistry& registry,
                const GatewayOptions& options) {
  const auto type = fields["worker_type"].one_of({"regular", "prefill", "decode"});
  const Role role = type == "prefill"  ? Role::prefill
                    : type == "decode" ? Role::decode
                                       : Role::regular;
  const auto runtime =
      fields["runtime_type"].one_of({"tandem", "sglang", "vllm", "generic", "external"});
  WorkerSpec spec = WorkerSpec::make(fields["url"].required().string().value_or(""),
                                     runtime ? runtime == "external" : options.workers_are_hosted,
                                     std::string(fields["api_key"].string().value_or("")), role);
  // A secret goes only where the operator has sent it already, or where an admin says.
  const bool is_known = std::ranges::count(options.workers, spec.text(), &WorkerSpec::text) > 0;
  const bool is_admin = !options.frontend.admin_keys.empty();
  if (!fields["api_key"].is_set() && (is_known || (is_admin && !options.workers_are_hosted))) {
    spec.api_key = options.worker_key;
  }
  if (role != Role::regular && !is_known && !is_admin) {
    throw http::StatusError(
        403, "admin_key_required",
        "A prefill or decode worker is sent the peer key, so only an admin may add "
        "one. Start the gateway with --admin-api-key.");
  }
  const std::string id = registry.add(std::move(spec)).id();
  fields.report_unread();
  accept(handler, id, {{"Location", "/workers/" + id}});
}

void change_worker(Handler& handler, api::Fields fields, Worker& worker) {
  const bool draining = fields["draining"].required().boolean().value_or(false);
  for (const auto& member : fields.unread()) {
    member.field.refuse("Remove the worker, and add it again.");
  }
  if (worker.intent == Worker::Intent::leave) {
    throw http::StatusError(409, "worker_leaving",
                            "The worker is being removed. Add it again when it has gone.");
  }
  worker.intent = draining ? Worker::Intent::drain : Worker::Intent::serve;
  accept(handler, worker.id());
}

}  // namespace

void AdminRoutes::add(std::string_view method, std::string_view pattern,
                      serving::Route::Serve serve) {
  frontend_.routes().add({method, pattern, serving::Route::Access::own,
                          [this](const http::Request& request) { frontend_.check_admin(request); },
                          std::move(serve)});
}

AdminRoutes::AdminRoutes(serving::Frontend& frontend, WorkerRegistry& registry,
                         const GatewayOptions& options)
    : frontend_(frontend) {
  add("GET", "/workers",
      [&](Handler& handler, const BodyPtr& /*body*/) { list_workers(handler, registry); });
  add("POST", "/workers", [&](Handler& handler, const BodyPtr& body) {
    add_worker(handler, api::parse_admin_body(body), registry, options);
  });
  add("GET", "/workers/{name}", [&](Handler& handler, const BodyPtr& /*body*/) {
    JsonWriter json;
    write_worker(registry.find(handler.name()), json);
    handler.respond(200, kJson, json.take());
  });
  add("PATCH", "/workers/{name}", [&](Handler& handler, const BodyPtr& body) {
    change_worker(handler, api::parse_admin_body(body), registry.find(handler.name()));
  });
  add("DELETE", "/workers/{name}", [&](Handler& handler, const BodyPtr& /*body*/) {
    const std::string id = handler.name();
    registry.remove(registry.find(id));
    accept(handler, id);
  });
  for (const std::string_view path : {"/start_profile", "/stop_profile"}) {
    add("POST", path, [&](Handler& handler, const BodyPtr& body) {
      fan_out(handler, registry, body, options.request_timeout);
    });
  }
}

}  // namespace tandem::gateway
