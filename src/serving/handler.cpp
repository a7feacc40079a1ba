#include "serving/handler.h"

#include <utility>
#include "serving/errors.h"
#include "serving/request_log.h"

namespace tandem::serving {

Handler::Handler(Frontend& frontend, http::Exchange& exchange, const Routes& routes)
    : frontend_(frontend), exchange_(exchange), routes_(routes) {
  context_.request = exchange.request();
  context_.id = request_id_for(exchange.request());
  context_.route = routes.find(exchange.request());
  identify_client();
  if (frontend.tracer_ && context_.route != nullptr && !context_.route->is_routine()) {
    span_ = frontend.tracer_->start(request().header("traceparent"));
    context_.span = span_->context;
  }
}

void Handler::identify_client() {
  const ApiKeys& keys = frontend_.options().keys;
  if (const ApiKeys::Key* key = keys.find(request())) {
    context_.owner = to_hex(key->digest);
    context_.key_name = key->allowance.name;
    context_.share = {checksum(bytes_of(key->account())), key->allowance.priority};
  } else if (!keys.empty()) {
    context_.owner = to_hex(Digest{});  // Such as an admin, who is none of the clients.
  }
  context_.tenant = frontend_.options().tenant_of(context_.owner);
  // With several keys, a client could pose as many, and take the others' turns.
  if (keys.size() <= 1) context_.share = forwarded_share(request()).value_or(context_.share);
}

void Handler::on_head() {
  guarded([this] { check_head(); });
}

void Handler::on_body(BodyPtr body) {
  guarded([&] {
    if (!routes_.delay || !routes_.delay(*this, body)) serve(std::move(body));
  });
}

void Handler::serve(BodyPtr body) {
  const NoticesPtr notices = context_.notices;
  const Notices::Scope scope(*notices);
  guarded([&] { context_.route->serve(*this, std::move(body)); });
}

void Handler::on_drained() {
  if (const auto task = task_) guarded([&] { task->on_drained(); });
}

void Handler::on_end(http::Ending ending) {
  stop_work();
  log_request(context_, exchange_, ending);
  if (span_ && span_->context.sampled) {
    describe_request(context_, ending, *span_);
    frontend_.tracer_->end(std::move(*span_));
  }
  frontend_.retire(*this, context_.status);
}

// A browser lets any page send a request, even one whose response it may not read.
void Handler::check_browser_rules() const {
  const http::Request& request = exchange_.request();
  if (frontend_.is_private() && !frontend_.options_.hosts.allow(request)) {
    throw http::StatusError(
        403, "host_not_allowed",
        fmt::format("This server has no key, and '{}' is not one of its names. "
                    "Use localhost, name it in --allowed-hosts, or set --api-key.",
                    printable(request.header("Host"))));
  }
  if (is_cross_origin(request) && !frontend_.options_.origins.allow(request)) {
    throw http::StatusError(403, "origin_not_allowed",
                            "Pages of this origin may not call the server. Name it in "
                            "--allowed-origins.");
  }
}

void Handler::check_head() {
  const http::Request& request = exchange_.request();
  const Route* route = context_.route;
  check_browser_rules();
  if (is_preflight(request)) {
    respond(204, "", "");
    return;
  }
  const bool needs_key = route == nullptr || route->access == Route::Access::client ||
                         route->access == Route::Access::polled;
  if (needs_key) frontend_.check_client(request);
  if (route == nullptr) {
    throw http::StatusError(
        404, "unknown_route",
        fmt::format("There is no route {}. The routes are {}.", printable(request.path),
                    routes_.patterns(request.path.starts_with("/api/") ? "/api/" : "")));
  }
  if (!route->takes(request.method)) {
    throw http::StatusError(
        405, "method_not_allowed",
        fmt::format("{} takes {}, not {}.", route->pattern, routes_.methods(route->pattern),
                    printable(request.method, 20)));
  }
  const std::string_view encoding = request.header("Content-Encoding");
  if (!encoding.empty() && !http::equal_ignoring_case(encoding, "identity")) {
    throw http::StatusError(
        415, "unsupported_encoding",
        fmt::format("Content-Encoding {} is not supported. Send the body as it is.",
                    printable(encoding, 20)));
  }
  if (route->check) route->check(request);
  if (route->access == Route::Access::client && request.method == "POST") {
    if (const ApiKeys::Key* key = frontend_.options().keys.find(request))
      context_.report->account = frontend_.admit(*key);
  }
  if (route->access == Route::Access::probe) route->serve(*this, nullptr);
}

void Handler::start_stream(std::string_view content_type) {
  // The last header keeps nginx from holding events back.
  exchange_.start_stream(200, begin_response(200, {{"Content-Type", std::string(content_type)},
                                                   {"Cache-Control", "no-cache"},
                                                   {"X-Accel-Buffering", "no"}}));
  stage_ = Stage::streaming;
  heartbeat_.emplace(frontend_.loop_, [this] { guarded([this] { send_heartbeat(); }); });
  heartbeat_->set(frontend_.options_.heartbeat);
}

void Handler::write(std::string_view events) {
  if (events.empty()) return;
  if (span_ && !std::exchange(has_written_, true)) {
    const std::chrono::duration<double> waited = http::Clock::now() - context_.start;
    span_->attributes.push_back({"gen_ai.response.time_to_first_chunk", waited.count()});
  }
  exchange_.write(events);
  heartbeat_->set(frontend_.options_.heartbeat);
}

void Handler::end_stream() {
  exchange_.end_stream();
  stop_work();
}

void Handler::send_heartbeat() {
  if (!exchange_.congested()) exchange_.write(task_->heartbeat());
  heartbeat_->set(frontend_.options_.heartbeat);
}

void Handler::report(const std::exception& error) {
  if (stage_ == Stage::answered) return;
  const http::StatusError fault = to_status_error(error);
  context_.error_code = fault.code;
  if (stage_ == Stage::streaming) {
    exchange_.write(task_->failure(fault));
    end_stream();
    return;
  }
  http::Headers headers;
  if (fault.retry_seconds > 0) {
    headers.emplace_back("Retry-After", std::to_string(fault.retry_seconds));
  }
  if (fault.status == 401) headers.emplace_back("WWW-Authenticate", "Bearer");
  if (fault.status == 405 && context_.route != nullptr) {
    headers.emplace_back("Allow", routes_.methods(context_.route->pattern));
  }
  respond(fault.status, kJson, routes_.error_body(request(), fault), std::move(headers));
}

void Handler::respond(int status, std::string_view content_type, std::string_view body,
                      http::Headers headers) {
  if (!content_type.empty()) headers.emplace_back("Content-Type", content_type);
  exchange_.respond(status, begin_response(status, std::move(headers)), body);
  stop_work();
}

// Adds the headers of every response.
http::Headers Handler::begin_response(int status, http::Headers headers) {
  context_.status = status;
  if (frontend_.draining_) exchange_.close_afterwards();
  headers.emplace_back("X-Request-Id", context_.id);
  context_.notices->add_to(headers);
  if (const Route* route = context_.route) {
    headers.insert(headers.end(), route->headers.begin(), route->headers.end());
  }
  frontend_.options_.origins.add_headers(exchange_.request(), headers);
  return headers;
}

void Handler::stop_work() {
  stage_ = Stage::answered;
  heartbeat_.reset();
  task_.reset();
}

void report_health(Handler& handler, const BodyPtr& /*body*/) {
  handler.respond(200, kJson, R"({"status":"ok"})");
}

}  // namespace tandem::serving
