#include "frontend/model_routes.h"

#include "api/openai.h"
#include "frontend/profile_routes.h"

namespace tandem::frontend {

ModelRoutes::ModelRoutes(Frontend& frontend, Profiler* profiler)
    : frontend_(frontend), profiler_(profiler), threads_{.loop = frontend.loop()} {
  namespace openai = api::openai;
  add_generation("/v1/chat/completions", &openai::chat_completion);
  add_generation("/v1/completions", &openai::completion);
  add("GET", "/v1/models", [this](Handler& handler, const BodyPtr& /*body*/) {
    handler.respond(200, kJson, openai::list_models(*backend_->model));
  });
  add("GET", "/v1/models/{name}", [this](Handler& handler, const BodyPtr& /*body*/) {
    handler.respond(200, kJson, openai::show_model(handler.name(), *backend_->model));
  });
  add_answer("/tokenize", &openai::tokenize);
  add_answer("/detokenize", &openai::detokenize);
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

void ModelRoutes::add(std::string_view method, std::string_view pattern, Route::Serve serve) {
  frontend_.routes().add({method, pattern, Route::Access::client,
                          [this](const http::Request& /*request*/) { check_available(); },
                          std::move(serve)});
}

void ModelRoutes::add_answer(std::string_view pattern, Answer answer) {
  add("POST", pattern, [this, answer](Handler& handler, BodyPtr body) {
    ModelTask::start(
        handler, threads_, std::move(body), nullptr,
        [answer, model = backend_->model](std::string_view text) { return answer(text, *model); });
  });
}

void ModelRoutes::add_generation(std::string_view pattern, Generate generate) {
  add("POST", pattern, [this, generate](Handler& handler, BodyPtr body) {
    ModelTask::start(handler, threads_, std::move(body), backend_->generator_for(handler),
                     [generate, model = backend_->model, id = handler.record().id](
                         std::string_view text) { return generate(text, *model, id); });
  });
}

void ModelRoutes::add_profile(std::string_view pattern, Profile profile) {
  add("POST", pattern, [this, profile](Handler& handler, BodyPtr body) {
    if (profiler_ == nullptr) {
      throw http::Refusal(404, "unknown_route",
                          "The server has no profiler. Start it with --profiler-config.");
    }
    ModelTask::start(handler, threads_, std::move(body), nullptr,
                     [this, profile](std::string_view text) { return profile(text, *profiler_); });
  });
}

}  // namespace tandem::frontend
