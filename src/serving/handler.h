#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "serving/frontend.h"
#include "serving/response_sink.h"
#include "serving/routes.h"

namespace tandem::serving {

// Handles one request, from its head to its log line. It runs on the loop's thread.
class Handler final : public http::Responder, public ResponseSink {
 public:
  Handler(Frontend& frontend, http::Exchange& exchange, const Routes& routes);

  // Routes and their tasks use these.
  [[nodiscard]] const http::Request& request() const { return context_.request; }
  // Returns what the route's "{name}" stands for.
  [[nodiscard]] std::string name() const { return context_.route->ids_in(request().path).front(); }
  [[nodiscard]] RequestContext& context() override { return context_; }
  void attach(std::shared_ptr<Task> task) override { task_ = std::move(task); }
  using ResponseSink::respond;
  void respond(int status, std::string_view content_type, std::string_view body,
               http::Headers headers) override;
  void start_stream(std::string_view content_type) override;
  void write(std::string_view events) override;
  void end_stream() override;
  void report(const std::exception& error) override;
  [[nodiscard]] Stage stage() const override { return stage_; }
  [[nodiscard]] bool congested() const override { return exchange_.congested(); }

  // Passes the request to its route. See Routes::delay.
  void serve(BodyPtr body);

  void on_head() override;
  void on_body(BodyPtr body) override;
  void on_refusal(const http::StatusError& refusal) override { report(refusal); }
  void on_drained() override;
  void on_end(http::Ending ending) override;

 private:
  void check_browser_rules() const;
  void check_head();
  void identify_client();
  void send_heartbeat();
  [[nodiscard]] http::Headers begin_response(int status, http::Headers headers);
  void stop_work();

  Frontend& frontend_;
  http::Exchange& exchange_;
  const Routes& routes_;
  RequestContext context_;
  Stage stage_ = Stage::unanswered;
  std::shared_ptr<Task> task_;
  std::optional<http::Timer> heartbeat_;
  std::optional<tracing::Span> span_;
  bool has_written_ = false;
};

// Serves a probe whose check has passed.
void report_health(Handler& handler, const BodyPtr& body);

}  // namespace tandem::serving
