#include "frontend/handler.h"

#include <utility>

#include "api/openai.h"

namespace tandem::frontend {
namespace {

constexpr std::string_view kJson = "application/json";
constexpr std::string_view kPrometheusText = "text/plain; version=0.0.4; charset=utf-8";

int retry_seconds(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const http::Refusal*>(&error)) {
    return refusal->retry_seconds;
  }
  const auto* busy = dynamic_cast<const BusyError*>(&error);
  return busy != nullptr ? std::max(busy->retry_seconds(), 1) : 0;
}

api::openai::ErrorResponse describe(const std::exception& error) {
  const auto* refusal = dynamic_cast<const http::Refusal*>(&error);
  if (refusal == nullptr) return api::openai::describe_error(error);
  return api::openai::make_error(refusal->status, refusal->code, refusal->what());
}

}  // namespace

// What a worker thread does for a request: parse, tokenize and start the generation.
struct Handler::Job {
  void run(const std::weak_ptr<Handler>& handler) {
    try {
      if (const auto* answer = std::get_if<Route::Answer>(&route->action)) {
        json = (*answer)(body->text(), *model);
      } else if (const auto* profile = std::get_if<Route::Profile>(&route->action)) {
        json = (*profile)(body->text(), *profiler);
      } else {
        api::Call parsed =
            std::get<Route::Generate>(route->action)(body->text(), *model, request_id);
        if (handler.expired()) return;
        call = std::make_shared<RunningCall>(std::move(parsed), *generator, wake);
      }
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    body.reset();
  }

  const Route* route = nullptr;
  std::string request_id;
  std::shared_ptr<const http::Body> body;
  std::shared_ptr<const api::ServedModel> model;
  Generator* generator = nullptr;
  Profiler* profiler = nullptr;
  std::function<void()> wake;

  std::string json;
  std::shared_ptr<RunningCall> call;
  std::exception_ptr error;
};

Handler::Handler(Frontend& frontend, http::Exchange& exchange)
    : frontend_(frontend), exchange_(exchange) {
  record_.id = request_id_for(exchange.request());
  record_.route = find_route(exchange.request().path);
}

template <class Action>
void Handler::guarded(const Action& action) {
  if (stage_ == Stage::answered) return;
  try {
    action();
  } catch (const std::exception& error) {
    report(error);
  }
}

void Handler::on_head() {
  guarded([this] { check_head(); });
}

void Handler::on_body(std::shared_ptr<const http::Body> body) {
  guarded([&] {
    const Route& route = *record_.route;
    if (route.method == "POST") {
      submit(std::move(body));
      return;
    }
    const auto answer = std::get<Route::Answer>(route.action);
    respond(200, kJson,
            answer(route.name_in(exchange_.request().path), *frontend_.backend_->model));
  });
}

void Handler::on_refusal(const http::Refusal& refusal) { report(refusal); }

void Handler::on_drained() {
  if (events_wait_) guarded([this] { advance(); });
}

void Handler::on_end(http::Ending ending) {
  stop_work();
  log_request(record_, exchange_, ending);
  frontend_.retire(*this, record_.status);
}

void Handler::check_head() {
  const http::Request& request = exchange_.request();
  const Route* route = record_.route;
  if (is_preflight(request)) {
    if (!frontend_.options_.origins.allow(request)) {
      throw http::Refusal(403, "origin_not_allowed",
                          "Pages of this origin may not call the server. Name it in "
                          "--allowed-origins.");
    }
    respond(204, "", "");
    return;
  }
  const auto* probe = route != nullptr ? std::get_if<Route::Probe>(&route->action) : nullptr;
  if (probe == nullptr && !frontend_.options_.keys.admit(request)) {
    throw http::Refusal(401, "invalid_api_key",
                        "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY' "
                        "or as 'x-api-key: KEY'.");
  }
  if (route == nullptr) {
    throw http::Refusal(404, "unknown_route",
                        fmt::format("There is no route {}. The routes are {}.",
                                    printable(request.path), list_routes()));
  }
  if (std::holds_alternative<Route::Profile>(route->action) &&
      frontend_.options_.profiler == nullptr) {
    throw http::Refusal(404, "unknown_route",
                        "The server has no profiler. Start it with --profiler-config.");
  }
  if (!route->takes(request.method)) {
    throw http::Refusal(405, "method_not_allowed",
                        fmt::format("{} takes {}, not {}.", route->pattern, route->method,
                                    printable(request.method, 20)));
  }
  if (probe != nullptr) {
    answer_probe(*probe);
    return;
  }
  const std::string_view encoding = request.header("Content-Encoding");
  if (!encoding.empty() && !http::equal_ignoring_case(encoding, "identity")) {
    throw http::Refusal(415, "unsupported_encoding",
                        fmt::format("Content-Encoding {} is not supported. Send the body as it is.",
                                    printable(encoding, 20)));
  }
  frontend_.check_available();
}

void Handler::answer_probe(Route::Probe probe) {
  if (probe == Route::Probe::metrics) {
    respond(200, kPrometheusText, frontend_.metrics_());
    return;
  }
  frontend_.check_available();
  respond(200, kJson, R"({"status":"ok"})");
}

void Handler::submit(std::shared_ptr<const http::Body> body) {
  WorkQueue& queue = frontend_.queue_for(body->text().size());
  http::EventLoop* loop = &frontend_.loop_;
  const std::weak_ptr<Handler> weak = weak_from_this();
  auto job = std::make_shared<Job>();
  job->route = record_.route;
  job->request_id = record_.id;
  job->body = std::move(body);
  job->model = frontend_.backend_->model;
  job->generator = frontend_.backend_->generator;
  job->profiler = frontend_.options_.profiler;
  job->wake = [loop, weak] {
    loop->post([weak] {
      if (const auto self = weak.lock()) self->guarded([&] { self->advance(); });
    });
  };
  const bool accepted = queue.submit([loop, weak, job = std::move(job)]() mutable {
    if (weak.expired()) return;
    job->run(weak);
    loop->post([weak, job = std::move(job)] {
      if (const auto self = weak.lock()) self->guarded([&] { self->take_over(*job); });
    });
  });
  if (!accepted) throw BusyError("Too many requests are waiting to be read. Try again shortly.", 1);
}

void Handler::take_over(Job& job) {
  if (job.error) std::rethrow_exception(job.error);
  if (!job.call) {
    respond(200, kJson, job.json);
    return;
  }
  call_ = std::move(job.call);
  if (call_->streams()) {
    // The last header keeps nginx from holding events back.
    exchange_.start_stream(
        200, begin_response(200, {{"Content-Type", "text/event-stream; charset=utf-8"},
                                  {"Cache-Control", "no-cache"},
                                  {"X-Accel-Buffering", "no"}}));
    stage_ = Stage::streaming;
    heartbeat_.emplace(frontend_.loop_, [this] { guarded([this] { send_heartbeat(); }); });
    heartbeat_->set(frontend_.options_.heartbeat);
  }
  advance();
}

void Handler::advance() {
  if (!call_) return;  // The wake came first, and take_over() will look.
  // Events that are left with the generator make it pause this request.
  events_wait_ = advancing_ || (stage_ == Stage::streaming && exchange_.congested());
  if (events_wait_) return;
  if (call_->bulky()) {
    advance_on_worker();
  } else {
    deliver(call_->advance());
  }
}

void Handler::advance_on_worker() {
  // The call is held weakly, so that a hang-up cancels it without waiting for its turn.
  advancing_ = frontend_.bulky_replies_.submit(
      [loop = &frontend_.loop_, weak = weak_from_this(), weak_call = std::weak_ptr(call_)] {
        auto call = weak_call.lock();
        if (!call) return;
        RunningCall::Progress progress = std::exchange(call, nullptr)->advance();
        loop->post([weak, progress = std::move(progress)] {
          const auto self = weak.lock();
          if (!self) return;
          self->advancing_ = false;
          self->guarded([&] {
            self->deliver(progress);
            if (self->events_wait_) self->advance();
          });
        });
      });
}

void Handler::deliver(const RunningCall::Progress& progress) {
  record_.outcome = progress.outcome;
  if (progress.error) std::rethrow_exception(progress.error);
  if (stage_ != Stage::streaming) {
    if (progress.done) respond(200, kJson, progress.output);
    return;
  }
  if (!progress.output.empty()) {
    exchange_.write(progress.output);
    heartbeat_->set(frontend_.options_.heartbeat);
  }
  if (progress.done) {
    exchange_.end_stream();
    stop_work();
  }
}

void Handler::send_heartbeat() {
  if (!advancing_ && !exchange_.congested()) exchange_.write(call_->heartbeat());
  heartbeat_->set(frontend_.options_.heartbeat);
}

void Handler::report(const std::exception& error) {
  if (stage_ == Stage::answered) return;
  const api::openai::ErrorResponse response = describe(error);
  record_.error_code = response.code.empty() ? "error" : response.code;
  if (stage_ == Stage::streaming) {
    exchange_.write(call_->failure(response.body));
    exchange_.end_stream();
    stop_work();
    return;
  }
  http::Headers headers;
  if (const int seconds = retry_seconds(error); seconds > 0) {
    headers.emplace_back("Retry-After", std::to_string(seconds));
  }
  if (response.status == 401) headers.emplace_back("WWW-Authenticate", "Bearer");
  if (response.status == 405) {
    headers.emplace_back("Allow", record_.route->takes("GET") ? "GET, HEAD" : "POST");
  }
  respond(response.status, kJson, response.body, std::move(headers));
}

void Handler::respond(int status, std::string_view content_type, std::string_view body,
                      http::Headers headers) {
  if (!content_type.empty()) headers.emplace_back("Content-Type", content_type);
  exchange_.respond(status, begin_response(status, std::move(headers)), body);
  stop_work();
}

// Adds the headers of every response.
http::Headers Handler::begin_response(int status, http::Headers headers) {
  record_.status = status;
  if (frontend_.draining_) exchange_.close_afterwards();
  headers.emplace_back("X-Request-Id", record_.id);
  frontend_.options_.origins.add_headers(exchange_.request(), headers);
  return headers;
}

void Handler::stop_work() {
  stage_ = Stage::answered;
  heartbeat_.reset();
  call_.reset();
}

}  // namespace tandem::frontend
