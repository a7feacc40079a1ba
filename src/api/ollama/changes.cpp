#include "api/ollama/changes.h"

#include "api/admin_body.h"
#include "api/ollama/reply.h"
#include "serving/handler.h"

namespace tandem::api::ollama {
namespace {

constexpr std::string_view kSuccess = "{\"status\":\"success\"}\n";

class ChangeTask final : public serving::Task, public ChangeListener {
 public:
  static std::shared_ptr<ChangeTask> attach(serving::ResponseSink& sink, bool streams) {
    auto task = std::make_shared<ChangeTask>(sink);
    sink.attach(task);
    if (streams) {
      sink.start_stream(kJsonLines);
      sink.write(task->line_);
    }
    return task;
  }

  explicit ChangeTask(serving::ResponseSink& sink) : sink_(sink) {}

  bool needs_no_source = false;  // The model is served, so it is enough that no update is found.

  std::string heartbeat() override { return line_; }
  std::string failure(const http::StatusError& error) override { return error_line(error); }

  void on_progress(const hub::DownloadProgress& progress) override {
    JsonWriter json;
    json.begin_object().key("status").string("pulling " + progress.file);
    json.key("digest")
        .string("sha256:" + progress.hash)
        .key("total")
        .integer(static_cast<int64_t>(progress.total));
    line_ = json.key("completed")
                .integer(static_cast<int64_t>(progress.completed))
                .end_object()
                .take() +
            '\n';
    if (sink_.streaming() && !sink_.congested()) sink_.write(line_);
  }

  void on_done(const std::exception_ptr& failure) override {
    sink_.guarded([&] {
      try {
        if (failure) std::rethrow_exception(failure);
      } catch (const serving::UnknownModel&) {
        if (!needs_no_source) throw;
      } catch (const http::StatusError& error) {
        if (!needs_no_source || !is_unconcerned(error.status)) throw;
      }
      if (!sink_.streaming()) {
        sink_.respond(200, serving::kJson, kSuccess);
        return;
      }
      sink_.write(kSuccess);
      sink_.end_stream();
    });
  }

 private:
  serving::ResponseSink& sink_;
  std::string line_ = "{\"status\":\"pulling manifest\"}\n";
};

ModelStore& require_store(const Host& host) {
  if (ModelStore* store = host.store()) return *store;
  throw http::StatusError(
      409, "models_are_fixed",
      "This server has only the models on its command line. Start 'tandem serve' "
      "with no model to pull and delete them.");
}

void serve_pull(const serving::Frontend& frontend, const Host& host, serving::Handler& handler,
                Fields body) {
  const std::string name(*model_field(body).required().string());
  const bool streams = body["stream"].boolean().value_or(true);
  const bool is_served = Catalog(host.list_models(), false).named(name) != nullptr;
  // Many programs pull their model at each start, to be sure that it is there.
  if (is_served && (!frontend.is_admin(handler.request()) || host.store() == nullptr)) {
    handler.respond(200, serving::kJson, kSuccess);
    return;
  }
  ModelStore& store = require_store(host);
  frontend.check_admin(handler.request());
  const auto task = ChangeTask::attach(handler, streams);
  task->needs_no_source = is_served;
  store.pull(name, task);
}

}  // namespace

void add_change_routes(serving::Frontend& frontend, const std::shared_ptr<const Host>& host) {
  using serving::BodyPtr;
  using serving::Handler;
  constexpr auto kOwnAccess = serving::Route::Access::own;
  frontend.routes().add({"POST", "/api/pull", kOwnAccess,
                         [&frontend, host](const http::Request& request) {
                           if (!frontend.is_admin(request)) frontend.check_client(request);
                           host->check(request);
                         },
                         [&frontend, host](Handler& handler, const BodyPtr& body) {
                           serve_pull(frontend, *host, handler, parse_admin_body(body));
                         }});
  // A gateway can send its workers only a POST.
  for (const std::string_view method : {"DELETE", "POST"}) {
    frontend.routes().add({method, "/api/delete", kOwnAccess,
                           [&frontend, host](const http::Request& request) {
                             frontend.check_admin(request);
                             host->check(request);
                           },
                           [host](Handler& handler, const BodyPtr& body) {
                             Fields fields = parse_admin_body(body);
                             const std::string name(*model_field(fields).required().string());
                             ModelStore& store = require_store(*host);
                             store.remove(name, ChangeTask::attach(handler, false));
                           }});
  }
}

}  // namespace tandem::api::ollama
