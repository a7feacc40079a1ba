#include "frontend/model_routes.h"

#include <algorithm>

#include "api/json_writer.h"
#include "api/openai.h"
#include "frontend/console.h"
#include "frontend/image_task.h"
#include "frontend/profile_routes.h"
#include "frontend/prompt_keys.h"

namespace tandem::frontend {
namespace {

// SGLang's gateway takes no worker that lacks this.
std::string server_info(const api::ServedModel& model) {
  api::JsonWriter json;
  json.begin_object().key("served_model_name").string(model.names.front());
  json.key("model_path").string(model.source).key("context_length").integer(model.context_length);
  return json.key("tp_size").integer(1).key("dp_size").integer(1).end_object().take();
}

}  // namespace

ModelRoutes::ModelRoutes(Frontend& frontend, Profiler* profiler)
    : frontend_(frontend),
      profiler_(profiler),
      threads_{.loop = frontend.loop()},
      dialects_(
          frontend,
          [this](const http::Request& /*request*/) {
            check_available();
            check_type(/*draws=*/false);
          },
          [this](Caller& caller, BodyPtr body) { serve(caller, std::move(body)); }) {
  namespace openai = api::openai;
  for (const Endpoint& endpoint : endpoints()) {
    add("POST", endpoint.path, dialects_.dispatch());
  }
  for (const std::string_view path : {api::images::kGenerationsPath, api::images::kEditsPath}) {
    add("POST", path, [this](Handler& handler, BodyPtr body) {
      check_type(/*draws=*/true);
      start_image_task(handler, threads_, std::move(body), backend_->model, *backend_->images);
    });
  }
  add_console(frontend.routes());
  add(
      "GET", kStatsPath,
      [this](Handler& handler, const BodyPtr& /*body*/) {
        handler.respond(200, kJson, backend_->stats());
      },
      Route::Access::polled);
  add("GET", "/v1/models", [this](Handler& handler, const BodyPtr& /*body*/) {
    handler.respond(200, kJson, openai::list_models(*backend_->model));
  });
  add("GET", "/v1/models/{name}", [this](Handler& handler, const BodyPtr& /*body*/) {
    handler.respond(200, kJson, openai::show_model(handler.name(), *backend_->model));
  });
  add("GET", "/server_info", [this](Handler& handler, const BodyPtr& /*body*/) {
    handler.respond(200, kJson, server_info(*backend_->model));
  });
  add(
      "GET", kHoldingsPath,
      [this](Handler& handler, const BodyPtr& /*body*/) {
        handler.respond(200, kJson, holdings_json(backend_->held_keys()));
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
  if (!backend_) {
    throw http::Refusal(503, "model_loading", "The model is still loading. Try again shortly.",
                        Frontend::kRetrySeconds);
  }
  if (backend_->stuck()) {
    throw http::Refusal(503, "engine_stuck",
                        "The model has stopped making progress. Check the machine's memory and "
                        "load, or restart the server.",
                        Frontend::kRetrySeconds);
  }
}

Profiler& ModelRoutes::profiler() const {
  if (profiler_ != nullptr) return *profiler_;
  throw http::Refusal(404, "unknown_route",
                      "The server has no profiler. Start it with --profiler-config.");
}

void ModelRoutes::add(std::string_view method, std::string_view pattern, Route::Serve serve,
                      Route::Access access) {
  frontend_.routes().add({method, pattern, access,
                          [this](const http::Request& /*request*/) { check_available(); },
                          std::move(serve)});
}

void ModelRoutes::check_type(bool draws) const {
  api::openai::check_model_type(backend_->model->names.front(), backend_->images != nullptr, draws);
}

void ModelRoutes::serve(Caller& caller, BodyPtr body) {
  check_type(/*draws=*/false);
  const Endpoint& endpoint = *std::ranges::find(endpoints(), caller.route(), &Endpoint::path);
  ModelTask::start(caller, threads_, std::move(body),
                   endpoint.generates ? backend_->generator_for(caller) : nullptr,
                   [&endpoint, model = backend_->model, id = caller.record().id](
                       std::string_view text) { return endpoint.read(text, *model, id); });
}

void ModelRoutes::add_profile(std::string_view pattern, Profile profile) {
  add("POST", pattern, [this, profile](Handler& handler, BodyPtr body) {
    ModelTask::start(
        handler, threads_, std::move(body), nullptr,
        [&target = profiler(), profile](std::string_view text) { return profile(text, target); });
  });
}

}  // namespace tandem::frontend
