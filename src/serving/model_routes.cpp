#include "serving/model_routes.h"

#include <algorithm>

#include "api/embeddings/routes.h"
#include "api/openai.h"
#include "http/form.h"
#include "json/writer.h"
#include "serving/console.h"
#include "serving/encoding_task.h"
#include "serving/image_task.h"
#include "serving/profile_routes.h"
#include "serving/prompt_keys.h"
#include "serving/request_summary.h"

namespace tandem::serving {
namespace {

// SGLang's gateway takes no worker that lacks this.
std::string server_info(const api::ServedModel& model) {
  JsonWriter json;
  json.begin_object().key("served_model_name").string(model.names.front());
  json.key("model_path").string(model.source).key("context_length").integer(model.context_length);
  return json.key("tp_size").integer(1).key("dp_size").integer(1).end_object().take();
}

const Endpoint& endpoint_of(const Caller& caller) {
  return *std::ranges::find(endpoints(), caller.route(), &Endpoint::path);
}

void start_text_task(Caller& caller, ModelTask::Threads& threads, BodyPtr body,
                     const BackendPtr& backend, const Tenant& tenant) {
  const Endpoint& endpoint = endpoint_of(caller);
  ModelTask::start(caller, threads, std::move(body),
                   endpoint.generates ? tenant.confine(backend->generator_for(caller)) : nullptr,
                   [&endpoint, backend, tenant, id = caller.record().id](std::string_view text) {
                     ModelTask::Reading reading =
                         endpoint.read(text, *backend->model, id, tenant.salt(""));
                     if (auto* call = std::get_if<api::Call>(&reading)) call->lease = backend;
                     return reading;
                   });
}

std::string model_named_in(const Caller& caller, std::string_view body) {
  const std::string_view type = caller.request().header("Content-Type");
  const bool is_form = caller.route() == api::images::kEditsPath && http::is_form(type);
  return (is_form ? RequestSummary::of_form(type, body) : RequestSummary::of(body)).model;
}

void check_type(const api::ServedModel& model, std::optional<api::ModelType> type) {
  if (type || model.images)
    api::openai::check_model_type(model, type.value_or(api::ModelType::text));
}

// Stands in for a request's task until its model is loaded.
struct AwaitedModel final : Task {
  Backends::Ready ready;
};

}  // namespace

ModelRoutes::ModelRoutes(Frontend& frontend, Profiler* profiler)
    : frontend_(frontend),
      profiler_(profiler),
      threads_{.loop = frontend.loop()},
      dialects_(
          frontend,
          [this](const http::Request& /*request*/) {
            check_available();
            if (sole_) check_type(*backend().model, api::ModelType::text);
          },
          [this](Caller& caller, BodyPtr body) { serve(caller, std::move(body)); },
          [this](const std::string& name) {
            const auto offered = backends_->offered();
            const size_t index = api::openai::choose_model(name, api::ModelType::text, offered);
            return api::openai::show_model(offered[index].model->names.front(), offered);
          }) {
  namespace openai = api::openai;
  for (const Endpoint& endpoint : endpoints()) {
    add("POST", endpoint.path, dialects_.dispatch());
  }
  for (const std::string_view path : {api::images::kGenerationsPath, api::images::kEditsPath}) {
    add_task(path, api::ModelType::image, start_image_task);
  }
  add_task(api::embeddings::kEmbeddingsPath, api::ModelType::embedding, start_encoding_task);
  add_task(api::embeddings::kRerankPath, api::ModelType::rerank, start_encoding_task);
  add_console(frontend.routes());
  add(
      "GET", kStatsPath,
      [this](Handler& handler, const BodyPtr& /*body*/) {
        handler.respond(200, kJson, backends_->stats());
      },
      Route::Access::polled);
  add("GET", "/v1/models", [this](Handler& handler, const BodyPtr& /*body*/) {
    respond_with_models(handler, openai::list_models(backends_->offered()));
  });
  add("GET", "/v1/models/{name}", [this](Handler& handler, const BodyPtr& /*body*/) {
    respond_with_models(handler, openai::show_model(handler.name(), backends_->offered()));
  });
  add("GET", "/server_info", [this](Handler& handler, const BodyPtr& /*body*/) {
    handler.respond(200, kJson, server_info(*backends_->offered().front().model));
  });
  add(
      "GET", kCachedPrefixesPath,
      [this](Handler& handler, const BodyPtr& /*body*/) {
        const uint64_t publisher = tenant_of(handler).publisher();
        handler.respond(200, kJson, cached_prefixes_json(backends_->held_keys(publisher)));
      },
      Route::Access::polled);
  add_profile("/start_profile", &start_profile);
  add_profile("/stop_profile", &stop_profile);
  frontend.routes().add({"GET", "/health", Route::Access::probe,
                         [this](const http::Request& /*request*/) { check_available(); },
                         report_health});
}

void ModelRoutes::check_available() const {
  frontend_.check_open();
  if (backends_ == nullptr) {
    throw http::StatusError(503, "model_loading", "The model is still loading. Try again shortly.",
                            Frontend::kRetrySeconds);
  }
  if (backends_->stuck()) {
    throw http::StatusError(
        503, "engine_stuck",
        "The model has stopped making progress, or its GPU has failed. Check the "
        "log and the machine's memory and load, or restart the server.",
        Frontend::kRetrySeconds);
  }
}

Profiler& ModelRoutes::profiler() const {
  if (profiler_ != nullptr) return *profiler_;
  throw http::StatusError(404, "unknown_route",
                          "The server has no profiler. Start it with --profiler-config.");
}

void ModelRoutes::add(std::string_view method, std::string_view pattern, Route::Serve serve,
                      Route::Access access) {
  frontend_.routes().add({method, pattern, access,
                          [this](const http::Request& /*request*/) { check_available(); },
                          std::move(serve)});
}

void ModelRoutes::add_task(std::string_view path, api::ModelType type, const Start& start) {
  add("POST", path, [this, type, start](Handler& handler, BodyPtr body) {
    with_backend(handler, std::move(body), type, start);
  });
}

void ModelRoutes::with_backend(Caller& caller, BodyPtr body, std::optional<api::ModelType> type,
                               const Start& start) {
  size_t index = 0;
  if (!sole_) {
    const auto offered = backends_->offered();
    index = api::openai::choose_model(model_named_in(caller, body->text()), type, offered);
    // Nothing is loaded for a request that is bound to fail.
    const api::ServedModel& model = *offered[index].model;
    if (model.tokenizer || model.images) check_type(model, type);
  }
  const auto go_on = [this, &caller, body = std::move(body), type,
                      start](const BackendPtr& backend) {
    check_type(*backend->model, type);
    start(caller, threads_, body, backend);
  };
  if (const BackendPtr backend = backends_->take(index)) {
    go_on(backend);
    return;
  }
  const auto task = std::make_shared<AwaitedModel>();
  task->ready = [&caller, go_on](const BackendPtr& backend, const std::exception_ptr& error) {
    caller.guarded([&] {
      if (error) std::rethrow_exception(error);
      go_on(backend);
    });
  };
  caller.attach(task);
  backends_->await(index, std::shared_ptr<Backends::Ready>(task, &task->ready));
}

void ModelRoutes::serve(Caller& caller, BodyPtr body) {
  const bool generates = endpoint_of(caller).generates;
  with_backend(
      caller, std::move(body), generates ? std::optional(api::ModelType::text) : std::nullopt,
      [this](Caller& ready, ModelTask::Threads& threads, BodyPtr text, const BackendPtr& backend) {
        start_text_task(ready, threads, std::move(text), backend, tenant_of(ready));
      });
}

void ModelRoutes::add_profile(std::string_view pattern, Profile profile) {
  add("POST", pattern, [this, profile](Handler& handler, BodyPtr body) {
    ModelTask::start(
        handler, threads_, std::move(body), nullptr,
        [&target = profiler(), profile](std::string_view text) { return profile(text, target); });
  });
}

}  // namespace tandem::serving
