#include "api/model_routes.h"

#include "api/llama_cpp/routes.h"
#include "api/model_list.h"
#include "api/ollama/routes.h"
#include "api/openai/models.h"
#include "api/prompt_keys.h"
#include "api/request_summary.h"
#include "base/version.h"
#include "http/form.h"
#include "json/writer.h"
#include "serving/console.h"
#include "serving/handler.h"

namespace tandem::api {
namespace {

using serving::BodyPtr;
using serving::Handler;
using serving::kJson;
using serving::Route;

class RescanWait final : public serving::Task, public ChangeListener {
 public:
  RescanWait(Handler& handler, BodyPtr body) : handler_(handler), body_(std::move(body)) {}

  void on_done(const std::exception_ptr& /*failure*/) override { handler_.serve(std::move(body_)); }

 private:
  Handler& handler_;
  BodyPtr body_;
};

// SGLang's gateway refuses a worker that lacks this route.
std::string server_info(const ServedModel& model) {
  JsonWriter json;
  json.begin_object().key("served_model_name").string(model.names.front());
  json.key("model_path").string(model.source).key("context_length").integer(model.context_length);
  json.key("version").string(version());
  return json.key("tp_size").integer(1).key("dp_size").integer(1).end_object().take();
}

}  // namespace

ModelRoutes::ModelRoutes(serving::Frontend& frontend, Profiler* profiler,
                         std::span<const Endpoint> table)
    : frontend_(frontend),
      profiler_(profiler),
      queues_{.loop = frontend.loop()},
      chats_(queues_),
      protocols_(frontend, queues_, chats_, [this](const http::Request& /*request*/) {
        check_available();
        if (const ModelLease sole = models_->sole()) check_model_type(*sole->model, &kTextModel);
      }) {
  for (const Endpoint& endpoint : table) {
    add("POST", endpoint.path, [this, &endpoint](Handler& handler, const BodyPtr& body) {
      serve(endpoint, handler, body);
    });
  }
  add_ollama_routes();
  serving::add_console(frontend.routes());
  add(
      "GET", serving::kStatsPath,
      [this](Handler& handler, const BodyPtr& /*body*/) {
        handler.respond(200, kJson, models_->stats());
      },
      Route::Access::polled);
  add("GET", "/v1/models", [this](Handler& handler, const BodyPtr& /*body*/) {
    respond_with_models(handler, openai::list_models(models_->offered()));
  });
  add("GET", "/v1/models/{name}", [this](Handler& handler, const BodyPtr& /*body*/) {
    respond_with_models(handler, openai::show_model(handler.name(), models_->offered()));
  });
  add("GET", "/server_info", [this](Handler& handler, const BodyPtr& /*body*/) {
    const std::vector<OfferedModel> offered = models_->offered();
    handler.respond(200, kJson, offered.empty() ? "{}" : server_info(*offered.front().model));
  });
  add("GET", llama_cpp::kPropsPath, [this](Handler& handler, const BodyPtr& /*body*/) {
    const std::vector<OfferedModel> offered = models_->offered();
    const ServedModel& model =
        *offered[choose_model(handler.request().parameter("model"), &kTextModel, offered)].model;
    handler.respond(200, kJson,
                    llama_cpp::props(openai::show_model(model.names.front(), offered),
                                     model.chat_template ? model.chat_template->source() : ""));
  });
  add(
      "GET", kCachedPrefixesPath,
      [this](Handler& handler, const BodyPtr& /*body*/) {
        const uint64_t publisher = handler.context().tenant.publisher();
        handler.respond(200, kJson, cached_prefixes_json(models_->cached_prefixes(publisher)));
      },
      Route::Access::polled);
  add_profile("/start_profile", &serving::start_profile);
  add_profile("/stop_profile", &serving::stop_profile);
  frontend.routes().add({"GET", "/health", Route::Access::probe,
                         [this](const http::Request& /*request*/) { check_available(); },
                         serving::report_health});
}

void ModelRoutes::add_ollama_routes() {
  ollama::add_routes(
      frontend_,
      {queues_, chats_, [this](const http::Request& /*request*/) { check_available(); },
       [this] { return openai::list_models(models_->offered()); },
       std::bind_front(&ModelRoutes::serve, this),
       [this](serving::RequestContext& /*client*/, const std::string& name, KeepAlive keep_alive) {
         models_->keep(choose_model(name, nullptr, models_->offered()), keep_alive.time);
       },
       [this] { return models_->store(); }, nullptr});
}

void ModelRoutes::open(ModelSource& models) {
  models_ = &models;
  chats_.open(models);
  if (models.store() != nullptr)
    frontend_.routes().delay = std::bind_front(&ModelRoutes::rescan_first, this);
}

// Another program may have added, replaced or removed a model. So a request for their list, or for
// one that is not loaded or has changed, waits for a look at the disk.
bool ModelRoutes::rescan_first(Handler& handler, const BodyPtr& body) {
  const Route& route = *handler.context().route;
  if (route.access != Route::Access::client) return false;
  if (route.method == "GET") {
    if (!route.pattern.starts_with("/v1/models") && route.pattern != "/api/tags") return false;
  } else {
    const std::string_view type = handler.request().header("Content-Type");
    const bool is_form = http::is_form(type) && !body->text().starts_with('{');
    const std::string name = RequestSummary::of(body->text(), is_form ? type : "").model;
    const std::vector<OfferedModel> offered = models_->offered();
    const std::optional<size_t> known = find_model(name, offered);
    const auto is_loaded = [](const OfferedModel& model) { return model.memory_bytes > 0; };
    if (name.empty() ? std::ranges::any_of(offered, is_loaded)
                     : known && is_loaded(offered[*known]) && !models_->has_changed(*known))
      return false;
  }
  const auto wait = std::make_shared<RescanWait>(handler, body);
  handler.attach(wait);
  models_->store()->rescan(wait);
  return true;
}

void ModelRoutes::check_available() const {
  frontend_.check_open();
  if (models_ == nullptr) {
    throw http::StatusError(503, "model_loading", "The model is still loading. Try again shortly.",
                            serving::Frontend::kRetrySeconds);
  }
  if (models_->stuck()) {
    throw http::StatusError(503, "engine_stuck",
                            "The model has stopped making progress, its files have changed, or its "
                            "GPU has failed. Check the "
                            "log and the machine's memory and load, or restart the server.",
                            serving::Frontend::kRetrySeconds);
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

void ModelRoutes::add_profile(std::string_view pattern, Profile profile) {
  add("POST", pattern, [this, profile](Handler& handler, const BodyPtr& body) {
    serving::respond_from(
        queues_.for_body(body->text().size()), queues_.loop, handler,
        [&target = profiler(), profile, body] { return profile(body->text(), target); });
  });
}

void ModelRoutes::serve(const Endpoint& endpoint, serving::ResponseSink& sink,
                        const BodyPtr& body) {
  // A single model checks the name itself, when it reads the whole body.
  const std::string name =
      models_->sole()
          ? ""
          : RequestSummary::of(body->text(), endpoint.form_type(sink.context().request)).model;
  if (const auto keep_alive =
          KeepAlive::of_header(sink.context().request.header(KeepAlive::kHeader))) {
    if (const auto index = find_model(name, models_->offered()))
      models_->keep(*index, keep_alive->time);
  }
  auto wait = with_model(
      *models_, name, endpoint.needs_only_tokenizer ? nullptr : endpoint.model_type,
      [this, &endpoint, &sink, body](const ModelLease& model) {
        sink.context().report->operation = endpoint.operation;
        sink.context().report->model = model->model->names.front();
        endpoint.start(sink, queues_, body, model);
      },
      [&sink](const std::exception& error) { sink.report(error); });
  if (wait) sink.attach(std::move(wait));
}

}  // namespace tandem::api
