#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "serving/caller.h"
#include "serving/frontend.h"

namespace tandem::serving {

// One request's way from its head to its log line. It runs on the loop's thread.
class Handler final : public http::Responder, public Caller {
 public:
  Handler(Frontend& frontend, http::Exchange& exchange, const Routes& routes);

  // For routes and their tasks.
  [[nodiscard]] const http::Request& request() const override { return exchange_.request(); }
  [[nodiscard]] std::string name() const { return record_.route->ids_in(request().path).front(); }
  [[nodiscard]] RequestRecord& record() override { return record_; }
  [[nodiscard]] std::string_view route() const override { return record_.route->pattern; }

  [[nodiscard]] const std::string& owner() const override { return record_.owner; }
  [[nodiscard]] const api::NoticesPtr& notices() const override { return record_.notices; }
  void attach(std::shared_ptr<Task> task) override { task_ = std::move(task); }
  void note(const api::Outcome& outcome) override { record_.outcome = outcome; }
  using Caller::respond;
  void respond(int status, std::string_view content_type, std::string_view body,
               http::Headers headers) override;
  void start_stream(std::string_view content_type) override;
  void write(std::string_view events) override;
  void end_stream() override;
  void report(const std::exception& error) override;
  [[nodiscard]] Stage stage() const override { return stage_; }
  [[nodiscard]] bool congested() const override { return exchange_.congested(); }

  void on_head() override;
  void on_body(BodyPtr body) override;
  void on_refusal(const http::StatusError& refusal) override { report(refusal); }
  void on_drained() override;
  void on_end(http::Ending ending) override;

 private:
  void check_browser_rules() const;
  void check_head();
  void send_heartbeat();
  [[nodiscard]] http::Headers begin_response(int status, http::Headers headers);
  void stop_work();

  Frontend& frontend_;
  http::Exchange& exchange_;
  const Routes& routes_;
  RequestRecord record_;
  Stage stage_ = Stage::unanswered;
  std::shared_ptr<Task> task_;
  std::optional<http::Timer> heartbeat_;
};

// Whether the client expects Anthropic's forms. Both APIs have /v1/models.
bool speaks_anthropic(const http::Request& request);

// Sends one model or a list of them, in the form that the client expects.
void respond_with_models(Handler& handler, const std::string& openai_json);

// Serves a probe whose check has passed.
void report_health(Handler& handler, const BodyPtr& body);

}  // namespace tandem::serving
