#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "frontend/frontend.h"
#include "frontend/request_log.h"

namespace tandem::frontend {

inline constexpr std::string_view kJson = "application/json";

// What works on a response that takes time. Its handler lets go of it when the response is complete
// or the client has gone, which must cancel the work. That may happen within any call to the
// handler, so a task holds itself while it runs.
class Task {
 public:
  virtual ~Task() = default;

  // The client has taken all that was written.
  virtual void on_drained() {}

  // For a stream: what keeps a silent one open, and what ends one with this error body.
  virtual std::string heartbeat() { return ""; }
  virtual std::string failure(const std::string& /*error_body*/) { return ""; }
};

// One request's way from its head to its log line. It runs on the loop's thread.
class Handler final : public http::Responder {
 public:
  Handler(Frontend& frontend, http::Exchange& exchange);

  // For routes and their tasks.
  [[nodiscard]] const http::Request& request() const { return exchange_.request(); }
  [[nodiscard]] std::string name() const { return record_.route->name_in(request().path); }
  [[nodiscard]] RequestRecord& record() { return record_; }
  void attach(std::shared_ptr<Task> task) { task_ = std::move(task); }

  void respond(int status, std::string_view content_type, std::string_view body,
               http::Headers headers = {});

  void start_stream(std::string_view content_type = "text/event-stream; charset=utf-8");
  void write(std::string_view events);
  void end_stream();
  [[nodiscard]] bool streaming() const { return stage_ == Stage::streaming; }
  [[nodiscard]] bool congested() const { return exchange_.congested(); }

  // Makes an error of the response, or ends the stream with one, unless it is complete.
  void report(const std::exception& error);

  // Runs `action`, and reports what it throws.
  template <class Action>
  void guarded(const Action& action) {
    if (stage_ == Stage::answered) return;
    try {
      action();
    } catch (const std::exception& error) {
      report(error);
    }
  }

  void on_head() override;
  void on_body(BodyPtr body) override;
  void on_refusal(const http::Refusal& refusal) override { report(refusal); }
  void on_drained() override;
  void on_end(http::Ending ending) override;

 private:
  enum class Stage : uint8_t { unanswered, streaming, answered };

  void check_head();
  void send_heartbeat();
  [[nodiscard]] http::Headers begin_response(int status, http::Headers headers);
  void stop_work();

  Frontend& frontend_;
  http::Exchange& exchange_;
  RequestRecord record_;
  Stage stage_ = Stage::unanswered;
  std::shared_ptr<Task> task_;
  std::optional<http::Timer> heartbeat_;
};

// Serves a probe whose check has passed.
void report_health(Handler& handler, const BodyPtr& body);

}  // namespace tandem::frontend
